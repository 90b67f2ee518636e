/* The methods that act on another call of the same connection. */
#include "daemon/methods/service.h"

static struct call_status handle_cancel(struct call *call, void *context)
{
    struct call *target = call_find(call, "request");

    (void)context;
    return call_answer(call, json_pack("{sb}", "cancelled", target && call_cancel(target)));
}

static struct call_status handle_input(struct call *call, void *context)
{
    struct call *target = call_find(call, "request");

    (void)context;
    if (!target)
        return call_fail(call, error_param(ERROR_NOT_FOUND, "request",
                                           "no call with that id is in flight on this connection; "
                                           "it may have ended"));
    return call_feed(call, target, call_boolean(call, "eof", false));
}

static const struct param cancel_params[] = {
    {"request", PARAM_REQUEST, .required = true},
    {0},
};

static const struct param input_params[] = {
    {"request", PARAM_REQUEST, .required = true},
    {"data", PARAM_BYTES},
    {"eof", PARAM_BOOLEAN},
    PARAM_ENCODING,
    {0},
};

const struct method calls_methods[] = {
    {.name = "cancel", .params = cancel_params, .handle = handle_cancel, .always_admitted = true},
    {.name = "input", .params = input_params, .handle = handle_input, .always_admitted = true},
    {0},
};
