#include <errno.h>
#include <stdlib.h>

#include "daemon/container/failure.h"
#include "daemon/methods/repo/diff_base.h"
#include "daemon/methods/repo/omissions.h"
#include "protocol/utf8.h"

struct comparison {
    json_t *warnings;
    struct temp_index *index;
    struct diff_base base;
    struct omissions omissions;
};

static void on_diff(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct comparison *comparison = state;
    struct call *call = sequence_call(sequence);
    struct bytes patch = outcome->out;

    if (!temp_index_check_diff(sequence, outcome))
        return;
    if (!call_is_base64(call) && utf8_valid_prefix(patch.data, patch.size) < patch.size) {
        sequence_fail(sequence,
                      failure_of_file(EILSEQ, git_path(sequence),
                                      "the patch is not valid UTF-8; pass encoding: base64"));
        return;
    }
    call_attach_bytes(call, "patch", patch);
    sequence_answer(sequence, json_pack("{ss sO}", "base", comparison->base.name, "warnings",
                                        comparison->warnings));
}

static void make_patch(struct sequence *sequence, void *state)
{
    const struct comparison *comparison = state;

    temp_index_diff(sequence, comparison->index, comparison->base.name, on_diff);
}

static void find_omissions(struct sequence *sequence, void *state)
{
    struct comparison *comparison = state;

    comparison->omissions = (struct omissions){comparison->warnings, make_patch, comparison,
                                               comparison->index, comparison->base.name};
    omissions_find(sequence, &comparison->omissions);
}

static void on_index_filled(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct comparison *comparison = state;

    if (!git_check(sequence, outcome, "git", "read the work tree"))
        return;
    omissions_add_remarks(comparison->warnings, outcome);
    comparison->base = (struct diff_base){comparison->warnings, find_omissions, comparison};
    diff_base_find(sequence, &comparison->base);
}

static void begin(struct sequence *sequence, void *state)
{
    struct comparison *comparison = state;

    sequence_record(sequence, "diff");
    comparison->warnings = xcheck(json_array());
    comparison->index = temp_index_fill(sequence, on_index_filled, comparison);
}

static void release(void *state)
{
    struct comparison *comparison = state;

    temp_index_free(comparison->index);
    json_decref(comparison->warnings);
    free(comparison->base.name);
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
