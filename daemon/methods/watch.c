/* The method that tells of the changes in a folder. */
#include "daemon/methods/guest/file_entry.h"
#include "daemon/methods/guest/sequence.h"
#include "protocol/message.h"

/* More than a path and a name. */
#define MAX_ENTRY_SIZE ((size_t)8 << 10)

static struct error *notify(struct call *call, void *state, enum field field, struct bytes entry)
{
    json_t *change = field == FIELD_ENTRY
                         ? file_entry_change_to_json(entry, call_boolean(call, "recursive", false))
                         : NULL;

    (void)state;
    if (!change)
        return error_new(ERROR_INTERNAL, "the sandbox's guest sent a malformed change");
    call_notify(call, "change", change);
    return NULL;
}

/* It takes no file turn, which it would keep from other calls for good. */
struct call_status method_watch(struct call *call, void *context)
{
    struct guest_request request = {
        .message = guest_file_message(OPERATION_WATCH, call),
        .streams = true,
        .records = {notify, .max_size = MAX_ENTRY_SIZE},
        .min_version = 2,
    };

    if (call_boolean(call, "recursive", false))
        message_put_number(&request.message, FIELD_RECURSIVE, 1);
    return sequence_start_endless(call, context, &request);
}
