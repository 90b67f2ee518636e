/*
 * apply_patch. Each way to apply it is first tried without touching the work tree. The first that
 * may work is then carried out, under a guard that undoes a failure.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/methods/repo/file_backup.h"
#include "daemon/methods/repo/patch_files.h"
#include "daemon/methods/repo/temp_index.h"
#include "protocol/text.h"

#define MAX_LISTING ((uint64_t)4 << 20)

#define GIT_APPLY(...) GIT("apply", "--whitespace=nowarn", __VA_ARGS__)
#define PATCH(...)                                                                       \
    WORDS("patch", "--batch", "--forward", "--fuzz=5", "-p1", "--no-backup-if-mismatch", \
          "--reject-file=-", "--quoting-style=literal", __VA_ARGS__)

struct application {
    struct stage *stage;
    struct guard *guard;
    struct buffer patch;
    struct buffer merged; /* the result of a three-way merge, as a patch that applies cleanly */
    char *tree;           /* the work tree before that merge */
    bool by_patch;        /* and not by git */
    json_t *files;
    struct buffer output;
};

static void note(struct application *application, const struct outcome *outcome)
{
    AUTO_FREE char *text = git_output(outcome);

    buffer_append(&application->output, text, strlen(text));
}

static void answer(struct sequence *sequence, struct application *application, bool applied)
{
    const char *method = application->by_patch ? "patch" : "git";
    json_t *files = json_array();
    const char *name;
    const json_t *value;

    json_object_foreach(applied ? application->files : NULL, name, value)
        json_array_append_new(files, text_to_json(name));
    buffer_append(&application->output, "", 1);
    sequence_answer(sequence, json_pack("{sb ss? so so}", "applied", applied, "method",
                                        applied ? method : NULL, "files", files, "output",
                                        text_to_json((const char *)application->output.data)));
}

static void give_up(struct sequence *sequence, void *application)
{
    answer(sequence, application, false);
}

static void run(struct sequence *sequence, const struct application *application,
                const char *const *argv, sequence_next *next)
{
    const struct buffer *patch =
        application->merged.size ? &application->merged : &application->patch;

    git_run(sequence,
            (struct step){.argv = argv, .input = buffer_bytes(patch), .max_output = MAX_LISTING},
            next);
}

/* Carrying it out. */

static void on_applied(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct application *application = state;

    note(application, outcome);
    if (outcome->succeeded) {
        sequence_forget_undo(sequence);
        answer(sequence, application, true);
    } else if (git_check_ran(sequence, outcome, application->by_patch ? "patch" : "git")) {
        guard_narrow(sequence, application->guard, give_up);
    }
}

static void apply(struct sequence *sequence, void *state)
{
    const struct application *application = state;

    run(sequence, application, application->by_patch ? PATCH(NULL) : GIT_APPLY("-"), on_applied);
}

static void guard_and_apply(struct sequence *sequence, struct application *application,
                            const struct outcome *listing)
{
    if (listing->out_written > listing->out.size) {
        sequence_fail(sequence, error_with(error_new(ERROR_TOO_LARGE,
                                                     "the patch names too many files; split it"),
                                           "limit", json_integer(MAX_LISTING)));
        return;
    }
    application->guard = guard_new(application->files, application);
    guard_save(sequence, application->guard, apply);
}

static void on_old_names(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct application *application = state;

    if (!git_check(sequence, outcome, "git", "list the patch's files"))
        return;
    touched_read_numstat(outcome->out, application->files);
    guard_and_apply(sequence, application, outcome);
}

static void accept_for_git(struct sequence *sequence, struct application *application,
                           const struct outcome *check)
{
    static const char rename[] = "\nrename from ";
    struct bytes patch = buffer_bytes(&application->patch);

    touched_read_numstat(check->out, application->files);
    /* Git lists a renamed file only by its new name. */
    if (check->out_written == check->out.size &&
        memmem(patch.data, patch.size, rename, strlen(rename)))
        run(sequence, application, GIT_APPLY("--reverse", "--numstat", "-z"), on_old_names);
    else
        guard_and_apply(sequence, application, check);
}

/* The third try: patch, with fuzz. */

static void on_dry_run(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct application *application = state;

    if (!git_check_ran(sequence, outcome, "patch"))
        return;

    /* A dry run cannot see what an earlier part did to the same file; a real one can. */
    static const char unnamed[] = "can't find file to patch";
    bool may_apply = touched_read_dry_run(outcome->out, application->files) &&
                     !memmem(outcome->out.data, outcome->out.size, unnamed, strlen(unnamed));
    if ((outcome->succeeded || may_apply) && json_object_size(application->files) > 0) {
        application->by_patch = true;
        guard_and_apply(sequence, application, outcome);
        return;
    }
    note(application, outcome);
    give_up(sequence, application);
}

/* Goes on to the third try, unless this step of the second has succeeded. */
static bool merge_goes_on(struct sequence *sequence, struct application *application,
                          const struct outcome *outcome)
{
    if (outcome->succeeded || !git_check_ran(sequence, outcome, "git"))
        return outcome->succeeded;
    note(application, &(struct outcome){.err = outcome->err});
    buffer_clear(&application->merged);
    run(sequence, application, PATCH("--dry-run"), on_dry_run);
    return false;
}

/* The second try: a three-way merge, in the stage. */

static void on_merge_checked(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    if (merge_goes_on(sequence, state, outcome))
        accept_for_git(sequence, state, outcome);
}

static void on_merge_described(struct sequence *sequence, void *state,
                               const struct outcome *outcome)
{
    struct application *application = state;

    if (!stage_check_diff(sequence, outcome))
        return;
    buffer_append(&application->merged, outcome->out.data, outcome->out.size);
    /* The work tree has these changes already. */
    if (outcome->out.size == 0)
        answer(sequence, application, true);
    else
        run(sequence, application, GIT_APPLY("--check", "--numstat", "-z"), on_merge_checked);
}

static void on_merged(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct application *application = state;

    if (!merge_goes_on(sequence, application, outcome))
        return;
    note(application, outcome);
    stage_diff(sequence, application->stage, application->tree, on_merge_described);
}

static void on_tree_written(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct application *application = state;
    struct step merge = {.argv = GIT("-c", "rerere.enabled=false", "apply", "--whitespace=nowarn",
                                     "--3way", "--cached"),
                         .input = buffer_bytes(&application->patch),
                         .env = stage_variables(application->stage)};

    if (!merge_goes_on(sequence, application, outcome))
        return;
    if ((application->tree = git_object_name(outcome)))
        git_run(sequence, merge, on_merged);
    else
        sequence_fail(sequence, git_error("read the work tree", "git does not name it"));
}

static void on_staged(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct application *application = state;

    if (merge_goes_on(sequence, application, outcome))
        git_run(
            sequence,
            (struct step){.argv = GIT("write-tree"), .env = stage_variables(application->stage)},
            on_tree_written);
}

/* The first try: git, exactly. */

static void on_checked(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct application *application = state;

    if (!git_check_ran(sequence, outcome, "git"))
        return;
    if (outcome->succeeded) {
        accept_for_git(sequence, application, outcome);
        return;
    }
    note(application, &(struct outcome){.err = outcome->err});
    if (call_boolean(sequence_call(sequence), "fuzzy", false))
        application->stage = stage_fill(sequence, on_staged, application);
    else
        give_up(sequence, application);
}

static void begin(struct sequence *sequence, void *state)
{
    run(sequence, state, GIT_APPLY("--check", "--numstat", "-z"), on_checked);
}

static void release(void *state)
{
    struct application *application = state;

    stage_free(application->stage);
    guard_free(application->guard);
    buffer_clear(&application->patch);
    buffer_clear(&application->merged);
    buffer_clear(&application->output);
    json_decref(application->files);
    free(application->tree);
    free(application);
}

static bool is_blank(struct bytes patch)
{
    for (size_t i = 0; i < patch.size; i++)
        if (!isspace(patch.data[i]))
            return false;
    return true;
}

struct call_status method_apply_patch(struct call *call, void *context)
{
    static const struct sequence_kind kind = {begin, release, .runs_commands = true};
    struct evbuffer *input = call_input(call);
    struct bytes patch = {evbuffer_pullup(input, -1), evbuffer_get_length(input)};

    if (is_blank(patch))
        return call_fail(call, error_param(ERROR_INVALID_PARAMS, "patch", "`patch` is empty"));

    struct application *application = xmalloc(sizeof(*application));
    *application = (struct application){.files = json_object()};
    buffer_append(&application->patch, patch.data, patch.size);
    if (patch.data[patch.size - 1] != '\n')
        buffer_append(&application->patch, "\n", 1);
    return sequence_start(call, context, &kind, application);
}
