/* The methods that read and write a file's content. */
#include <errno.h>

#include "daemon/container/failure.h"
#include "daemon/methods/guest/exchange.h"
#include "protocol/message.h"
#include "protocol/text.h"

#define MAX_UNSTREAMED ((uint64_t)16 << 20)

static void put_file_request(struct buffer *request, enum operation operation,
                             const struct call *call)
{
    message_put_number(request, FIELD_OPERATION, operation);
    message_put_string(request, FIELD_PATH, call_string(call, "path", NULL));
    message_put_string(request, FIELD_USER, call_string(call, "user", NULL));
}

static void put_if_given(struct buffer *request, enum field field, const struct call *call,
                         const char *name)
{
    if (call_has(call, name))
        message_put_number(request, field, call_number(call, name, 0));
}

static json_int_t size_of(struct bytes result)
{
    return (json_int_t)(message_number(result, FIELD_SIZE, 0) & INT64_MAX);
}

static struct error *compose_read(struct exchange *exchange, struct buffer *request)
{
    put_file_request(request, OPERATION_READ_FILE, exchange->call);
    put_if_given(request, FIELD_OFFSET, exchange->call, "offset");
    put_if_given(request, FIELD_LENGTH, exchange->call, "length");
    exchange->max_output = MAX_UNSTREAMED;
    if (!exchange->streaming)
        message_put_number(request, FIELD_MAX_OUTPUT, exchange->max_output);
    return NULL;
}

static void finish_read(struct exchange *exchange, struct bytes result)
{
    if (!exchange->streaming)
        call_attach_bytes(exchange->call, "content", buffer_bytes(&exchange->kept[0]));
    call_answer(exchange->call, json_pack("{sI}", "size", size_of(result)));
}

static struct error *not_text(const struct exchange *exchange)
{
    const char *path = call_string(exchange->call, "path", NULL);
    AUTO_FREE char *sentence =
        xasprintf("what was read of %s is not valid UTF-8; pass encoding: \"base64\"", path);

    return failure_of_file(EILSEQ, path, sentence);
}

struct call_status method_read_file(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .stream = CALL_CONTENT,
        .compose = compose_read,
        .finish = finish_read,
        .not_text = not_text,
    };

    return exchange_start(call, context, &kind);
}

static struct error *compose_write(struct exchange *exchange, struct buffer *request)
{
    put_file_request(request, OPERATION_WRITE_FILE, exchange->call);
    put_if_given(request, FIELD_MODE, exchange->call, "mode");
    if (call_boolean(exchange->call, "append", false))
        message_put_number(request, FIELD_APPEND, 1);
    exchange->sends_input = true;
    return NULL;
}

static void finish_write(struct exchange *exchange, struct bytes result)
{
    call_answer(exchange->call,
                json_pack("{so sI}", "path", text_to_json(message_string(result, FIELD_PATH)),
                          "size", size_of(result)));
}

struct call_status method_write_file(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .needs_eof = true,
        .compose = compose_write,
        .finish = finish_write,
    };

    if (!call_has(call, "content") && !call_boolean(call, "stream_input", false))
        return call_fail(call, error_param(ERROR_INVALID_PARAMS, "content",
                                           "write_file needs content, or stream_input: true"));
    return exchange_start(call, context, &kind);
}
