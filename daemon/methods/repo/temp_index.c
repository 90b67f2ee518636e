#include "daemon/methods/repo/temp_index.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/scratch.h"
#include "protocol/text.h"

#define MAX_PATCH ((uint64_t)16 << 20)

#define NOT_OWN_FILES \
    (":(exclude,glob)**/" SCRATCH_PATTERN), (":(exclude,glob)**/" SCRATCH_PATTERN "/**")

/* These settings would write beside the repository's own index, or have git overlook a change. */
#define GIT_INDEX(...)                                                          \
    GIT("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", \
        "core.ignoreStat=false", "-c", "core.fsmonitor=", __VA_ARGS__)

struct temp_index {
    sequence_next *next;
    void *state;
    json_t *variables;
    char *original; /* the repository's own */
    json_t *nested, *submodules;
    json_t *skipped; /* keys: the files that are marked skip-worktree */
};

static void run(struct sequence *sequence, struct temp_index *index, const char *const *argv,
                sequence_next *next)
{
    git_run_with(sequence, (struct step){.argv = argv}, next, index);
}

static void run_on_copy(struct sequence *sequence, struct temp_index *index,
                        const char *const *argv, struct bytes input, sequence_next *next)
{
    struct step step = {
        .argv = argv, .input = input, .env = index->variables, .max_output = GIT_MAX_LISTING};

    git_run_with(sequence, step, next, index);
}

/* Hands a step that failed to the index's owner. */
static bool goes_on(struct sequence *sequence, const struct temp_index *index,
                    const struct outcome *outcome)
{
    if (!outcome->succeeded)
        index->next(sequence, index->state, outcome);
    return outcome->succeeded && git_check_listing(sequence, outcome);
}

/* Git lists a nested repository as a folder. It would add no file of it, or fail. */
static void add_all(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct temp_index *index = state;
    json_auto_t *exclusions = json_array();
    const char *name;
    const json_t *value;

    if (!goes_on(sequence, index, outcome))
        return;
    git_add_folders(outcome->out, index->nested);
    json_object_foreach(index->nested, name, value) {
        AUTO_FREE char *exclusion = xasprintf(":(exclude,literal)%s", name);

        json_array_append_new(exclusions, json_string_nocheck(exclusion));
    }

    struct step step = {
        .argv = GIT_INDEX("-c", "core.safecrlf=warn", "add", "--all", "--", NOT_OWN_FILES),
        .arguments = exclusions,
        .env = index->variables};
    git_run_with(sequence, step, index->next, index->state);
}

static void list_untracked(struct sequence *sequence, void *index, const struct outcome *outcome)
{
    if (goes_on(sequence, index, outcome))
        run_on_copy(sequence, index, GIT_INDEX("ls-files", "-z", "--others", "--exclude-standard"),
                    (struct bytes){0}, add_all);
}

/* What a sparse checkout leaves out was not deleted. */
static void skip_absent(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct temp_index *index = state;
    AUTO_BUFFER struct buffer names = {0};
    struct bytes listing = outcome->out;

    if (!goes_on(sequence, index, outcome))
        return;
    for (const char *name; (name = bytes_take_string(&listing));)
        if (json_object_get(index->skipped, name))
            buffer_append(&names, name, strlen(name) + 1);
    run_on_copy(sequence, index, GIT_INDEX("update-index", "--skip-worktree", "-z", "--stdin"),
                buffer_bytes(&names), list_untracked);
}

static void on_sparseness(struct sequence *sequence, void *index, const struct outcome *outcome)
{
    if (outcome->out.size > 0 && outcome->out.data[0] == 't')
        run_on_copy(sequence, index, GIT_INDEX("ls-files", "-z", "--deleted"), (struct bytes){0},
                    skip_absent);
    else if (git_check_ran(sequence, outcome, "git"))
        list_untracked(sequence, index, &(struct outcome){.succeeded = true});
}

static void on_unmarked(struct sequence *sequence, void *index, const struct outcome *outcome)
{
    if (goes_on(sequence, index, outcome))
        run(sequence, index, GIT("config", "--bool", "core.sparseCheckout"), on_sparseness);
}

/* Git does not look at a file that is marked assume-unchanged or skip-worktree: enter it anew. */
static void unmark(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct temp_index *index = state;
    AUTO_BUFFER struct buffer marked = {0};
    struct bytes listing = outcome->out;

    if (!goes_on(sequence, index, outcome))
        return;
    /* Each is "TAG MODE HASH STAGE\tNAME". */
    for (const char *entry, *tab;
         (entry = bytes_take_string(&listing)) && (tab = strchr(entry, '\t')) && tab > entry + 2;) {
        bool is_skipped = toupper((uint8_t)*entry) == 'S';

        if (strncmp(entry + 2, GIT_SUBMODULE_MODE, strlen(GIT_SUBMODULE_MODE)) == 0)
            json_object_set_new_nocheck(index->submodules, tab + 1, json_null());
        if (is_skipped)
            json_object_set_new_nocheck(index->skipped, tab + 1, json_null());
        if (is_skipped || *entry == 'h')
            buffer_append(&marked, entry + 2, strlen(entry + 2) + 1);
    }
    if (marked.size > 0)
        run_on_copy(sequence, index, GIT_INDEX("update-index", "-z", "--index-info"),
                    buffer_bytes(&marked), on_unmarked);
    else
        list_untracked(sequence, index, outcome);
}

static void list_tracked(struct sequence *sequence, void *index, const struct outcome *outcome)
{
    if (step_is_missing(outcome) || git_check(sequence, outcome, "cp", "copy the index"))
        run_on_copy(sequence, index, GIT_INDEX("ls-files", "-z", "-v", "--stage"),
                    (struct bytes){0}, unmark);
}

/* It knows the files that are tracked although ignored, and spares reading the unchanged ones. */
static void copy_index(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct temp_index *index = state;
    const char *copy = json_string_value(json_object_get(index->variables, "GIT_INDEX_FILE"));

    if (step_is_missing(outcome))
        list_tracked(sequence, state, outcome);
    else
        run(sequence, index, WORDS("cp", "-p", "--", index->original, copy), list_tracked);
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

    if (!goes_on(sequence, index, outcome))
        return;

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

    *index = (struct temp_index){next, state, .nested = json_object(), .submodules = json_object(),
                                 .skipped = json_object()};
    run(sequence, index, GIT("rev-parse", "--git-path", "index", "--git-path", "objects"),
        on_located);
    return index;
}

void temp_index_free(struct temp_index *index)
{
    if (!index)
        return;
    json_decref(index->variables);
    json_decref(index->nested);
    json_decref(index->submodules);
    json_decref(index->skipped);
    free(index->original);
    free(index);
}

const json_t *temp_index_variables(const struct temp_index *index)
{
    return index->variables;
}

const json_t *temp_index_nested(const struct temp_index *index)
{
    return index->nested;
}

const json_t *temp_index_submodules(const struct temp_index *index)
{
    return index->submodules;
}

void temp_index_diff(struct sequence *sequence, const struct temp_index *index, const char *base,
                     sequence_next *next)
{
    /* Unlike `git diff`, it heeds no configuration that would make its output no patch. */
    struct step step = {
        .argv = GIT("diff-index", "--cached", "--patch", "--binary", base, "--", NOT_OWN_FILES),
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
