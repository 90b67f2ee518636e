#include "daemon/methods/repo/temp_index.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/text.h"

#define MAX_PATCH ((uint64_t)16 << 20)

struct stage {
    sequence_next *next;
    void *state;
    json_t *variables;
    char *index; /* the repository's own */
};

static void run(struct sequence *sequence, struct stage *stage, const char *const *argv,
                sequence_next *next)
{
    json_auto_t *variables = git_variables();

    sequence_run_with(sequence,
                      &(struct step){.argv = argv, .cwd = git_path(sequence), .env = variables},
                      next, stage);
}

static void add_all(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct stage *stage = state;
    /* These would write beside the repository's own index, or refuse a file for its line ends. */
    const char *const *argv =
        GIT("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "add", "--all");

    if (step_is_missing(outcome) || git_check(sequence, outcome, "cp", "copy the index"))
        sequence_run_with(
            sequence,
            &(struct step){.argv = argv, .cwd = git_path(sequence), .env = stage->variables},
            stage->next, stage->state);
}

/* It knows the files that are tracked although ignored, and spares reading the unchanged ones. */
static void copy_index(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct stage *stage = state;
    const char *copy = json_string_value(json_object_get(stage->variables, "GIT_INDEX_FILE"));

    if (step_is_missing(outcome))
        add_all(sequence, state, outcome);
    else
        run(sequence, stage, WORDS("cp", "-p", "--", stage->index, copy), add_all);
}

static void find_index(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct stage *stage = state;
    AUTO_FREE char *path = *stage->index == '/'
                               ? xstrdup(stage->index)
                               : xasprintf("%s/%s", git_path(sequence), stage->index);

    (void)outcome;
    sequence_run_with(sequence, &(struct step){OPERATION_STAT, .path = path, .may_fail = true},
                      copy_index, state);
}

static void on_located(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct stage *stage = state;

    if (!outcome->succeeded) {
        stage->next(sequence, stage->state, outcome);
        return;
    }

    AUTO_FREE char *lines = git_output(&(struct outcome){.out = outcome->out});
    char *rest = lines;
    const char *scratch = sequence_scratch(sequence, NULL);
    AUTO_FREE char *objects = xasprintf("%s/objects", scratch);

    stage->index = xstrdup(strsep(&rest, "\n"));
    stage->variables = git_variables();
    json_object_update_new(stage->variables,
                           json_pack("{ss+ ss so}", "GIT_INDEX_FILE", scratch, "/index",
                                     "GIT_OBJECT_DIRECTORY", objects,
                                     "GIT_ALTERNATE_OBJECT_DIRECTORIES",
                                     text_to_json(rest ? strsep(&rest, "\n") : "")));
    sequence_run_with(sequence, &(struct step){OPERATION_MAKE_DIR, .path = objects}, find_index,
                      stage);
}

struct stage *stage_fill(struct sequence *sequence, sequence_next *next, void *state)
{
    struct stage *stage = xmalloc(sizeof(*stage));

    *stage = (struct stage){next, state};
    run(sequence, stage, GIT("rev-parse", "--git-path", "index", "--git-path", "objects"),
        on_located);
    return stage;
}

void stage_free(struct stage *stage)
{
    if (!stage)
        return;
    json_decref(stage->variables);
    free(stage->index);
    free(stage);
}

const json_t *stage_variables(const struct stage *stage)
{
    return stage->variables;
}

void stage_diff(struct sequence *sequence, const struct stage *stage, const char *base,
                sequence_next *next)
{
    /* Unlike `git diff`, it heeds no configuration that would make its output no patch. */
    struct step step = {.argv = GIT("diff-index", "--cached", "--patch", "--binary", base, "--"),
                        .env = stage->variables,
                        .max_output = MAX_PATCH};

    git_run(sequence, step, next);
}

bool stage_check_diff(struct sequence *sequence, const struct outcome *outcome)
{
    if (!git_check(sequence, outcome, "git", "make the patch"))
        return false;
    if (outcome->out_written == outcome->out.size)
        return true;

    struct error *error = error_new(
        ERROR_TOO_LARGE, "the patch is over 16 MiB, or too large for the "
                         "sandbox's memory; remove large files, or add them to .gitignore");
    sequence_fail(sequence, error_with(error, "limit", json_integer(MAX_PATCH)));
    return false;
}
