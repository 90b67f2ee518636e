#include "client/sandboxctl/copy/archive_call.h"

#include <string.h>

#include "client/sandboxctl/copy/copy.h"

bool archive_call_start(struct archive_call *call, struct transfer *transfer, const char *method,
                        json_t *params, sandboxd_output_callback *output, void *context)
{
    struct sandboxd *client = transfer_client(transfer);
    *call = (struct archive_call){transfer};

    /* The library makes that raw where it can. */
    json_object_set_new(params, "encoding", json_string("base64"));
    if (transfer_has_feature(transfer, "archive") && !transfer_stopped(transfer))
        transfer_note_error(
            transfer, sandboxd_start(client, method, params, output, context, &call->request));
    json_decref(params);
    return call->request != NULL;
}

static bool is_over(const struct archive_call *call)
{
    return transfer_stopped(call->transfer) || sandboxd_request_done(call->request);
}

bool archive_call_write(struct archive_call *call, struct bytes input)
{
    while (input.size > 0 && !is_over(call)) {
        bytes_take(&input, sandboxd_request_write(call->request, input.data, input.size));
        if (input.size > 0)
            transfer_turn(call->transfer);
    }
    return !is_over(call);
}

void archive_call_cancel(struct archive_call *call)
{
    sandboxd_request_cancel(call->request);
}

/* An older guest; or a bound, such as --timeout, that each file may be within. */
static bool spares_single_files(const struct sandboxd_error *error)
{
    static const char *const kinds[] = {"unsupported", "too_large", "deadline_exceeded",
                                        "cancelled"};

    for (size_t index = 0; index < COUNT_OF(kinds); index++) {
        if (strcmp(sandboxd_error_kind(error), kinds[index]) == 0)
            return true;
    }
    return copy_error_concerns_one_file(error);
}

json_t *archive_call_end(struct archive_call *call)
{
    sandboxd_request_end_input(call->request);
    while (!is_over(call))
        transfer_turn(call->transfer);

    json_t *result = NULL;
    struct sandboxd_error *error =
        sandboxd_request_done(call->request) ? sandboxd_request_wait(call->request, &result) : NULL;
    sandboxd_request_free(TAKE(call->request));
    if (error && spares_single_files(error))
        sandboxd_error_free(error);
    else
        transfer_note_error(call->transfer, error);
    return result;
}
