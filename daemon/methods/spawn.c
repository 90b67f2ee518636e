/* The methods that start, signal and list background processes. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "daemon/methods/guest/command.h"
#include "daemon/methods/guest/exchange.h"
#include "protocol/message.h"
#include "protocol/text.h"

#define LAST_CLASSIC_SIGNAL 31

static uint64_t microseconds_of(double seconds)
{
    return (uint64_t)(seconds * 1e6);
}

static struct error *compose_spawn(struct exchange *exchange, struct buffer *request)
{
    const struct call *call = exchange->call;
    bool stays_open = call_boolean(call, "stream_input", false) || call_has(call, "tty");
    double timeout = call_seconds(call, "timeout", 0);
    uint64_t random;

    /* Random, so that a name from before a restart or a revival never means another process. */
    evutil_secure_rng_get_bytes(&random, sizeof(random));
    exchange->note = json_sprintf("%016" PRIx64, random);
    exchange->sends_input = stays_open || call_has(call, "stdin");

    message_put_number(request, FIELD_OPERATION, OPERATION_SPAWN);
    message_put_string(request, FIELD_PROCESS, json_string_value(exchange->note));
    if (exchange->sends_input)
        message_put_number(request, FIELD_INPUT, 1);
    if (!stays_open)
        message_put_number(request, FIELD_CLOSE, 1);
    if (timeout > 0) {
        message_put_number(request, FIELD_TIMEOUT, microseconds_of(timeout) + 1);
        message_put_number(
            request, FIELD_GRACE,
            microseconds_of(call_seconds(call, "kill_grace", COMMAND_DEFAULT_GRACE)));
    }
    return command_put(request, call, exchange->sandbox);
}

static void finish_spawn(struct exchange *exchange, struct bytes result)
{
    (void)result;
    if (call_seconds(exchange->call, "timeout", 0) > 0)
        sandbox_wait_for_timed(exchange->sandbox);
    call_answer(exchange->call, json_pack("{sO}", "process", exchange->note));
}

struct call_status method_spawn(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_spawn,
        .finish = finish_spawn,
    };
    struct error *error = command_check(call);

    if (error)
        return call_fail(call, error);
    /* Here `stream_input` speaks of the process, whose input comes by its own name. */
    call_input_end(call);
    return exchange_start(call, context, &kind);
}

/* Takes a name in either case, with or without `SIG`, or a number. Returns 0 for anything else. */
static int find_signal(const json_t *value)
{
    const char *name = value ? json_string_value(value) : "TERM";

    if (!name)
        return json_integer_value(value) > 0 && json_integer_value(value) < NSIG
                   ? (int)json_integer_value(value)
                   : 0;
    if (strncasecmp(name, "SIG", strlen("SIG")) == 0)
        name += strlen("SIG");
    for (int number = 1; number <= LAST_CLASSIC_SIGNAL; number++)
        if (sigabbrev_np(number) && strcasecmp(name, sigabbrev_np(number)) == 0)
            return number;
    return 0;
}

static int signal_of(const struct call *call)
{
    return find_signal(json_object_get(call_params(call), "signal"));
}

static struct error *compose_signal(struct exchange *exchange, struct buffer *request)
{
    message_put_number(request, FIELD_OPERATION, OPERATION_SIGNAL);
    message_put_string(request, FIELD_PROCESS, call_string(exchange->call, "process", NULL));
    message_put_number(request, FIELD_SIGNAL, (uint64_t)signal_of(exchange->call));
    return NULL;
}

struct call_status method_signal(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_signal,
        .finish = exchange_finish_empty,
    };

    if (signal_of(call) == 0)
        return call_fail(
            call,
            error_param(
                ERROR_INVALID_PARAMS, "signal",
                "`signal` must be a signal's name, such as \"TERM\" or \"INT\", or its number"));
    return exchange_start(call, context, &kind);
}

static struct error *compose_list(struct exchange *exchange, struct buffer *request)
{
    (void)exchange;
    message_put_number(request, FIELD_OPERATION, OPERATION_LIST_PROCESSES);
    return NULL;
}

static void finish_list(struct exchange *exchange, struct bytes result)
{
    json_t *processes = json_array();
    struct bytes entry;

    while (message_next_bytes(&result, FIELD_ENTRY, &entry))
        json_array_append_new(
            processes,
            json_pack("{so so sb}", "process", text_to_json(message_string(entry, FIELD_PROCESS)),
                      "command", text_to_json(message_string(entry, FIELD_COMMAND)), "running",
                      message_has(entry, FIELD_RUNNING)));
    call_answer(exchange->call, json_pack("{so}", "processes", processes));
}

struct call_status method_list_processes(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_list,
        .finish = finish_list,
    };

    return exchange_start(call, context, &kind);
}
