#include "daemon/methods/repo/temp_index.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/text.h"

#define MAX_PATCH ((uint64_t)16 << 20)

struct temp_index {
    sequence_next *next;
    void *state;
    json_t *variables;
    char *original; /* the repository's own */
};

static void run(struct sequence *sequence, struct temp_index *index, const char *const *argv,
                sequence_next *next)
{
    json_auto_t *variables = git_variables();

    sequence_run_with(sequence,
                      &(struct step){.argv = argv, .cwd = git_path(sequence), .env = variables},
                      next, index);
}

static void add_all(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct temp_index *index = state;
    /* These would write beside the repository's own index, or refuse a file for its line ends. */
    const char *const *argv =
        GIT("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "add", "--all");

    if (step_is_missing(outcome) || git_check(sequence, outcome, "cp", "copy the index"))
        sequence_run_with(
            sequence,
            &(struct step){.argv = argv, .cwd = git_path(sequence), .env = index->variables},
            index->next, index->state);
}

/* It knows the files that are tracked although ignored, and spares reading the unchanged ones. */
static void copy_index(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct temp_index *index = state;
    const char *copy = json_string_value(json_object_get(index->variables, "GIT_INDEX_FILE"));

    if (step_is_missing(outcome))
        add_all(sequence, state, outcome);
    else
        run(sequence, index, WORDS("cp", "-p", "--", index->original, copy), add_all);
}

static void find_index(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct temp_index *index = state;
    AUTO_FREE char *path = *index->original == '/'
                               ? xstrdup(index->original)
                               : xasprintf("%s/%s", git_path(sequence), index->original);

    (void)outcome;
    sequence_run_with(sequence, &(struct step){OPERATION_STAT, .path = path, .may_fail = true},
                      copy_index, state);
}

static void on_located(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct temp_index *index = state;

    if (!outcome->succeeded) {
        index->next(sequence, index->state, outcome);
        return;
    }

    AUTO_FREE char *lines = git_output(&(struct outcome){.out = outcome->out});
    char *rest = lines;
    const char *scratch = sequence_scratch(sequence, NULL);
    AUTO_FREE char *objects = xasprintf("%s/objects", scratch);

    index->original = xstrdup(strsep(&rest, "\n"));
    index->variables = git_variables();
    json_object_update_new(index->variables,
                           json_pack("{ss+ ss so}", "GIT_INDEX_FILE", scratch, "/index",
                                     "GIT_OBJECT_DIRECTORY", objects,
                                     "GIT_ALTERNATE_OBJECT_DIRECTORIES",
                                     text_to_json(rest ? strsep(&rest, "\n") : "")));
    sequence_run_with(sequence, &(struct step){OPERATION_MAKE_DIR, .path = objects}, find_index,
                      index);
}

struct temp_index *temp_index_fill(struct sequence *sequence, sequence_next *next, void *state)
{
    struct temp_index *index = xmalloc(sizeof(*index));

    *index = (struct temp_index){next, state};
    run(sequence, index, GIT("rev-parse", "--git-path", "index", "--git-path", "objects"),
        on_located);
    return index;
}

void temp_index_free(struct temp_index *index)
{
    if (!index)
        return;
    json_decref(index->variables);
    free(index->original);
    free(index);
}

const json_t *temp_index_variables(const struct temp_index *index)
{
    return index->variables;
}

void temp_index_diff(struct sequence *sequence, const struct temp_index *index, const char *base,
                     sequence_next *next)
{
    /* Unlike `git diff`, it heeds no configuration that would make its output no patch. */
    struct step step = {.argv = GIT("diff-index", "--cached", "--patch", "--binary", base, "--"),
                        .env = index->variables,
                        .max_output = MAX_PATCH};

    git_run(sequence, step, next);
}

bool temp_index_check_diff(struct sequence *sequence, const struct outcome *outcome)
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
