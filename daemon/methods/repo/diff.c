#include <errno.h>
#include <stdlib.h>

#include "daemon/container/failure.h"
#include "daemon/methods/repo/temp_index.h"
#include "protocol/utf8.h"

struct comparison {
    struct temp_index *index;
};

static void on_diff(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct call *call = sequence_call(sequence);
    struct bytes patch = outcome->out;

    (void)state;
    if (!temp_index_check_diff(sequence, outcome))
        return;
    if (!call_is_base64(call) && utf8_valid_prefix(patch.data, patch.size) < patch.size) {
        sequence_fail(sequence,
                      failure_of_file(EILSEQ, git_path(sequence),
                                      "the patch is not valid UTF-8; pass encoding: base64"));
        return;
    }
    call_attach_bytes(call, "patch", patch);
    sequence_answer(sequence, json_object());
}

static void on_base_sought(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct comparison *comparison = state;

    if (git_check_ran(sequence, outcome, "git"))
        temp_index_diff(sequence, comparison->index, outcome->succeeded ? GIT_BASE_REF : "HEAD",
                        on_diff);
}

static void on_index_filled(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct comparison *comparison = state;
    const char *base = call_string(sequence_call(sequence), "base", NULL);

    if (!git_check(sequence, outcome, "git", "read the work tree"))
        return;
    if (base)
        temp_index_diff(sequence, comparison->index, base, on_diff);
    else
        git_run(sequence, (struct step){.argv = GIT("rev-parse", "--verify", "-q", GIT_BASE_REF)},
                on_base_sought);
}

static void begin(struct sequence *sequence, void *state)
{
    struct comparison *comparison = state;

    comparison->index = temp_index_fill(sequence, on_index_filled, comparison);
}

static void release(void *state)
{
    struct comparison *comparison = state;

    temp_index_free(comparison->index);
    free(comparison);
}

struct call_status method_diff(struct call *call, void *context)
{
    static const struct sequence_kind kind = {begin, release, .runs_commands = true};
    struct error *error = git_check_word(call, "base");

    if (error)
        return call_fail(call, error);
    return sequence_start(call, context, &kind, xcalloc(1, sizeof(struct comparison)));
}
