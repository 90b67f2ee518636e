#include "daemon/methods/guest/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/container/failure.h"
#include "protocol/frame.h"
#include "protocol/utf8.h"

static void fail(struct exchange *exchange, const struct error *error)
{
    if (exchange->kind->fail)
        exchange->kind->fail(exchange, error);
    else
        call_fail(exchange->call, error_copy(error));
}

/* The guest's result tells what was done by then, so the call waits for it. */
static void on_interrupt(void *state, enum call_interrupt why)
{
    struct exchange *exchange = state;

    if (exchange->interrupted)
        return;
    exchange->interrupted = true;
    exchange->interrupt = why;
    if (exchange->stream && stream_cancel(exchange->stream))
        return;

    struct error *error = call_interrupt_error(exchange->call, why);
    error->retryable = !exchange->stream && why == CALL_DEADLINE;
    call_fail(exchange->call, error);
}

/* Input. */

void exchange_send(struct stream *stream, struct evbuffer *input)
{
    size_t size;

    while ((size = evbuffer_get_length(input)) > 0) {
        size_t room = stream_room(stream);

        if (room == 0)
            return;
        size = size < room ? size : room;
        size = size < FRAME_MAX_PAYLOAD ? size : FRAME_MAX_PAYLOAD;
        stream_write(stream, (struct bytes){xcheck(evbuffer_pullup(input, (ssize_t)size)), size});
        evbuffer_drain(input, size);
    }
}

static void pump_input(void *state)
{
    struct exchange *exchange = state;
    struct call *call = exchange->call;

    if (!exchange->stream || !exchange->sends_input || exchange->input_ended)
        return;
    if (call_input_state(call) == CALL_INPUT_HALF_CLOSED && exchange->kind->needs_eof) {
        on_interrupt(exchange, CALL_CANCELLED);
        return;
    }
    exchange_send(exchange->stream, call_input(call));
    call_input_taken(call);
    if (evbuffer_get_length(call_input(call)) == 0 && call_input_state(call) != CALL_INPUT_OPEN) {
        exchange->input_ended = true;
        stream_end_input(exchange->stream);
    }
}

/* Output. */

/* True if `bytes` carry valid UTF-8 on from where the earlier ones left it. */
static bool continues_text(struct exchange *exchange, struct bytes bytes)
{
    uint8_t *character = exchange->unfinished;
    size_t *size = &exchange->unfinished_size;

    while (*size > 0 && bytes.size > 0) {
        character[(*size)++] = *bytes_take(&bytes, 1).data;
        if (utf8_valid_prefix(character, *size) == *size)
            *size = 0;
        else if (utf8_unfinished_suffix(character, *size) != *size)
            return false;
    }
    if (bytes.size == 0)
        return true;
    *size = utf8_unfinished_suffix(bytes.data, bytes.size);
    memcpy(character, bytes.data + bytes.size - *size, *size);
    return utf8_valid_prefix(bytes.data, bytes.size) == bytes.size - *size;
}

static struct error *check_output(struct exchange *exchange, bool is_stderr, struct bytes bytes)
{
    if (!exchange->streaming && exchange->received[is_stderr] > exchange->max_output)
        return error_new(ERROR_INTERNAL, "the sandbox's guest sent more output than it may");
    if (exchange->kind->not_text && !call_is_base64(exchange->call) &&
        !continues_text(exchange, bytes))
        return exchange->kind->not_text(exchange);
    if (exchange->streaming)
        return call_check_unread(exchange->call);
    return call_keep_bytes(exchange->call, exchange->received[0] + exchange->received[1]);
}

static void on_data(void *context, bool is_stderr, struct bytes bytes)
{
    struct exchange *exchange = context;

    exchange->received[is_stderr] += bytes.size;

    struct error *error = check_output(exchange, is_stderr, bytes);
    if (error) {
        call_fail(exchange->call, error);
    } else if (exchange->streaming) {
        call_emit(exchange->call, is_stderr ? CALL_STDERR : exchange->kind->stream, bytes);
        stream_set_paused(exchange->stream,
                          !exchange->is_ending && call_is_congested(exchange->call));
    } else {
        buffer_append(&exchange->kept[is_stderr], bytes.data, bytes.size);
    }
}

static void on_drained(void *state)
{
    struct exchange *exchange = state;

    stream_set_paused(exchange->stream, false);
}

static void on_finished(void *context, struct bytes result)
{
    struct exchange *exchange = context;
    AUTO_ERROR struct error *error = failure_from_result(result);

    if (error && error->kind == ERROR_CANCELLED)
        call_fail(exchange->call, call_interrupt_error(exchange->call, exchange->interrupt));
    else if (error)
        fail(exchange, error);
    else if (exchange->unfinished_size > 0)
        call_fail(exchange->call, exchange->kind->not_text(exchange));
    else
        exchange->kind->finish(exchange, result);
}

/* The sandbox. */

static void on_ready(void *context, struct sandbox *sandbox)
{
    static const struct stream_handler handler = {on_data, pump_input, on_finished};
    struct channel *channel = container_channel(sandbox_container(sandbox));
    struct exchange *exchange = context;
    AUTO_BUFFER struct buffer request = {0};

    struct error *error = exchange->kind->compose(exchange, &request);
    if (!error)
        exchange->stream = stream_open(channel, buffer_bytes(&request), &handler, exchange);
    if (!exchange->stream) {
        call_fail(exchange->call, error ? error : failure_of_streams());
        return;
    }
    stream_set_grace(exchange->stream, exchange->grace);
    if (exchange->rows > 0)
        stream_resize(exchange->stream, exchange->rows, exchange->columns);
    pump_input(exchange);
}

static void on_failed(void *context, const struct error *error)
{
    fail(context, error);
}

static void on_ending(void *context)
{
    struct exchange *exchange = context;

    /* What a killed command still has to send is no more than its pipes hold. */
    exchange->is_ending = true;
    stream_set_paused(exchange->stream, false);
    stream_set_grace(exchange->stream, 0);
    if (exchange->interrupted)
        stream_cancel(exchange->stream);
    else
        on_interrupt(exchange, CALL_CANCELLED);
}

static void release(void *state)
{
    struct exchange *exchange = state;

    stream_free(exchange->stream);
    hold_drop(exchange->hold);
    buffer_clear(&exchange->kept[0]);
    buffer_clear(&exchange->kept[1]);
    json_decref(exchange->note);
    free(exchange);
}

static const struct call_handler call_handler = {on_interrupt, pump_input, on_drained, release};

bool exchange_resize(struct call *target, uint16_t rows, uint16_t columns)
{
    struct exchange *exchange = call_state(target, &call_handler);

    if (!exchange || !call_has(target, "tty"))
        return false;
    exchange->rows = rows;
    exchange->columns = columns;
    if (exchange->stream)
        stream_resize(exchange->stream, rows, columns);
    return true;
}

struct call_status exchange_start(struct call *call, const struct service *service,
                                  const struct exchange_kind *kind)
{
    static const struct hold_handler hold_handler = {on_ready, on_failed, on_ending};
    struct sandbox *sandbox;

    struct error *error = service_find_sandbox(service, call, &sandbox);
    if (error)
        return call_fail(call, error);

    struct exchange *exchange = xmalloc(sizeof(*exchange));
    *exchange = (struct exchange){
        .call = call,
        .sandbox = sandbox,
        .kind = kind,
        .streaming = call_boolean(call, "stream", false),
        .interrupt = CALL_CANCELLED,
    };
    exchange->hold = sandbox_hold(sandbox, kind->hold, &hold_handler, exchange);
    return call_defer(call, &call_handler, exchange);
}

void exchange_finish_empty(struct exchange *exchange, struct bytes result)
{
    (void)result;
    call_answer(exchange->call, json_object());
}
