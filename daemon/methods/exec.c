#include "daemon/methods/guest/command.h"
#include "daemon/methods/guest/exchange.h"
#include "protocol/message.h"

#define DEFAULT_MAX_OUTPUT ((uint64_t)1 << 20)
#define LARGEST_MAX_OUTPUT ((uint64_t)16 << 20)

static struct error *compose(struct exchange *exchange, struct buffer *request)
{
    const struct call *call = exchange->call;

    exchange->grace = call_seconds(call, "kill_grace", COMMAND_DEFAULT_GRACE);
    exchange->max_output = call_number(call, "max_output", DEFAULT_MAX_OUTPUT);
    exchange->sends_input = call_has(call, "stdin") || call_boolean(call, "stream_input", false);

    message_put_number(request, FIELD_OPERATION, OPERATION_EXEC);
    if (exchange->sends_input)
        message_put_number(request, FIELD_INPUT, 1);
    if (!exchange->streaming)
        message_put_number(request, FIELD_MAX_OUTPUT, exchange->max_output);
    return command_put(request, call, exchange->sandbox);
}

/* Adds one stream to the answer. Returns true if some of it is missing. */
static bool report_stream(struct exchange *exchange, bool is_stderr, struct bytes result,
                          json_t *answer)
{
    struct bytes kept = buffer_bytes(&exchange->kept[is_stderr]);
    uint64_t received = exchange->received[is_stderr];
    uint64_t written =
        message_number(result, is_stderr ? FIELD_STDERR_BYTES : FIELD_STDOUT_BYTES, 0) & INT64_MAX;
    AUTO_BUFFER struct buffer marked = {0};

    if (written < received)
        written = received;
    json_object_set_new(answer, is_stderr ? "stderr_bytes" : "stdout_bytes",
                        json_integer((json_int_t)written));
    if (exchange->streaming)
        return written > received;
    if (written > received && !call_is_base64(exchange->call)) {
        command_mark_gap(&marked, kept, exchange->max_output, written);
        kept = buffer_bytes(&marked);
    }
    call_attach_bytes(exchange->call, is_stderr ? "stderr" : "stdout", kept);
    return written > received;
}

static double seconds_of(struct bytes result, enum field field)
{
    return (double)message_number(result, field, 0) / 1e6;
}

static void finish(struct exchange *exchange, struct bytes result)
{
    json_t *answer = command_ending(result, exchange->interrupt);
    bool truncated = report_stream(exchange, false, result, answer);

    truncated |= report_stream(exchange, true, result, answer);
    json_object_update_new(
        answer,
        json_pack("{sb sf so s{sf sI}}", "truncated", truncated, "elapsed",
                  seconds_of(result, FIELD_ELAPSED), "limits_hit", command_limits_hit(result),
                  "usage", "cpu", seconds_of(result, FIELD_CPU), "max_rss",
                  (json_int_t)(message_number(result, FIELD_MEMORY, 0) & INT64_MAX)));
    call_answer(exchange->call, answer);
}

struct call_status method_exec(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .stream = CALL_STDOUT,
        .compose = compose,
        .finish = finish,
    };
    struct sandbox *sandbox;
    struct error *error;

    if (call_number(call, "max_output", 0) > LARGEST_MAX_OUTPUT)
        return call_fail(call,
                         error_param(ERROR_INVALID_PARAMS, "max_output",
                                     "max_output is at most 16m; pass stream: true for more"));
    if ((error = command_check(call)) || (error = service_find_sandbox(context, call, &sandbox)))
        return call_fail(call, error);
    call_set_default_timeout(call, sandbox_lease(sandbox)->settings->exec_timeout);
    return exchange_start(call, context, &kind);
}
