/* The method that moves a file or a tree: by a rename where that works, and else by a copy. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/container/failure.h"
#include "daemon/methods/guest/sequence.h"
#include "protocol/message.h"

#define MAX_COMPLAINT 1024

static void finish_copy(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const char *path = call_string(sequence_call(sequence), "path", NULL);

    (void)state;
    if (outcome->succeeded) {
        sequence_answer(sequence, json_object());
        return;
    }

    AUTO_FREE char *said = outcome->err.size > 0
                               ? xstrndup((const char *)outcome->err.data, outcome->err.size - 1)
                               : xstrdup("the image has no `mv` that works");
    AUTO_FREE char *sentence = xasprintf("cannot move %s to another file system: %s", path, said);
    sequence_fail(sequence, failure_of_file(EXDEV, path, sentence));
}

/*
 * The workdir, /tmp and the root may be three file systems, and an overlay renames no folder of the
 * image. As a command, the copy is held to `disk`. `allow_commands` rules it out, since a caller
 * who can write files could put any program in the place of `mv`.
 */
static void finish_rename(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const char *from = message_string(outcome->result, FIELD_PATH);
    const char *to = message_string(outcome->result, FIELD_TARGET);
    const struct call *call = sequence_call(sequence);
    /* Root does not search a PATH that may have the user's folders on it. */
    bool as_root =
        call_boolean(call, "elevated", false) && message_has(outcome->result, FIELD_ELEVATED);

    (void)state;
    if (!outcome->error)
        sequence_answer(sequence, json_object());
    else if (!from || !to || sandbox_lease(sequence_sandbox(sequence))->settings->allow_commands)
        sequence_fail(sequence, error_copy(outcome->error));
    else
        sequence_run(sequence,
                     &(struct step){.argv = WORDS(as_root ? "/bin/mv" : "mv", "-fT", from, to),
                                    .user = as_root ? "0" : call_string(call, "user", NULL),
                                    .cwd = "/",
                                    .max_output = MAX_COMPLAINT},
                     finish_copy);
}

struct call_status method_move(struct call *call, void *context)
{
    struct guest_request request = {guest_file_message(OPERATION_MOVE, call), .min_version = 2,
                                    .may_fail = true};

    message_put_string(&request.message, FIELD_TARGET, call_string(call, "to", NULL));
    return sequence_start_file(call, context, &request, finish_rename);
}
