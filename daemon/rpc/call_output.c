/* The bytes that leave a call: as `output` notifications, or as fields of its result. */
#include <string.h>

#include "daemon/rpc/call_private.h"
#include "daemon/rpc/message/reply.h"
#include "protocol/utf8.h"

static const char *const stream_names[CALL_STREAM_COUNT] = {
    [CALL_STDOUT] = "stdout",     [CALL_STDERR] = "stderr", [CALL_CONTENT] = "content",
    [CALL_PROGRESS] = "progress", [CALL_SOCKET] = "socket",
};

void call_attach_bytes(struct call *call, const char *field, struct bytes bytes)
{
    if (!call->id)
        return;
    if (!call->output.fields)
        call->output.fields = xcheck(evbuffer_new());
    reply_field(call->output.fields, field, bytes, call_is_base64(call));
}

static void notify(struct call *call, enum call_stream stream, struct bytes bytes)
{
    struct outbox_source source = {call->id, stream_names[stream], call->params.encoding};

    outbox_add_output(call->list->options.outbox, &source, bytes);
}

static void notify_character(struct call *call, enum call_stream stream)
{
    struct unfinished_character *character = &call->output.unfinished[stream];

    notify(call, stream, (struct bytes){character->bytes, character->size});
    character->size = 0;
}

/* Moves the bytes that continue `character` into it. False if it still needs more than `text` had.
 */
static bool settle(struct unfinished_character *character, struct bytes *text)
{
    while (character->size > 0 && utf8_valid_prefix(character->bytes, character->size) == 0) {
        size_t size = character->size + 1;

        if (text->size == 0)
            return false;
        character->bytes[character->size] = text->data[0];
        if (utf8_valid_prefix(character->bytes, size) != size &&
            utf8_unfinished_suffix(character->bytes, size) != size)
            break;
        character->size++;
        bytes_take(text, 1);
    }
    return true;
}

static void emit_text(struct call *call, enum call_stream stream, struct bytes text)
{
    struct unfinished_character *unfinished = &call->output.unfinished[stream];

    if (!settle(unfinished, &text))
        return;
    notify_character(call, stream);
    unfinished->size = (uint8_t)utf8_unfinished_suffix(text.data, text.size);
    text.size -= unfinished->size;
    memcpy(unfinished->bytes, text.data + text.size, unfinished->size);
    notify(call, stream, text);
}

void call_emit(struct call *call, enum call_stream stream, struct bytes bytes)
{
    while (call->id && !call->has_ended && bytes.size > 0) {
        struct bytes piece = bytes_take(&bytes, OUTBOX_MAX_OUTPUT);

        if (call_is_base64(call))
            notify(call, stream, piece);
        else
            emit_text(call, stream, piece);
    }
}

void call_notify(struct call *call, const char *method, json_t *params)
{
    struct outbox *outbox = call->list->options.outbox;

    if (call->id && !call->has_ended) {
        reply_notification(outbox_buffer(outbox), call->id, method, params);
        outbox_end_notification(outbox);
    }
    json_decref(params);
}

void call_emit_end(struct call *call, enum call_stream stream)
{
    bool is_raw = call->params.encoding == ENCODING_RAW;

    notify_character(call, stream);
    call_notify(call, "output",
                json_pack("{ss so sb}", "stream", stream_names[stream], is_raw ? "size" : "data",
                          is_raw ? json_integer(0) : json_string(""), "eof", true));
}

void call_output_finish(struct call *call)
{
    for (enum call_stream stream = 0; stream < CALL_STREAM_COUNT; stream++)
        notify_character(call, stream);
}

bool call_is_congested(struct call *call)
{
    if (!call->id || !call_list_is_congested(call->list))
        return false;
    if (!call->output.is_congested)
        TAILQ_INSERT_TAIL(&call->list->congested, call, output.congested_link);
    call->output.is_congested = true;
    return true;
}

static void leave_congested(struct call *call)
{
    if (call->output.is_congested)
        TAILQ_REMOVE(&call->list->congested, call, output.congested_link);
    call->output.is_congested = false;
}

void call_output_resume(struct call *call)
{
    leave_congested(call);
    if (call->handler->drained)
        call->handler->drained(call->state);
}

void call_output_clear(struct call *call)
{
    leave_congested(call);
    if (call->output.fields)
        evbuffer_free(call->output.fields);
}
