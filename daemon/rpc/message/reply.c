#include "daemon/rpc/message/reply.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/rpc/message/bulk.h"
#include "protocol/base64.h"
#include "protocol/escape.h"

/* Every decimal of this many digits survives a double, so 0.1 is printed as 0.1. */
#define REAL_DIGITS 15

/* Bulk bytes are encoded a piece at a time. A multiple of 3, so only the last piece is padded. */
#define PIECE_SIZE ((size_t)45 << 10)

static void put(struct evbuffer *out, const char *text)
{
    evbuffer_add(out, text, strlen(text));
}

static struct evbuffer_iovec reserve(struct evbuffer *out, size_t size)
{
    struct evbuffer_iovec room = {0};

    evbuffer_reserve_space(out, (ev_ssize_t)size, &room, 1);
    xcheck(room.iov_base);
    return room;
}

static void put_base64(struct evbuffer *out, struct bytes bytes)
{
    while (bytes.size > 0) {
        struct bytes piece = bytes_take(&bytes, PIECE_SIZE);
        struct evbuffer_iovec room = reserve(out, base64_encoded_size(piece.size));

        room.iov_len = base64_encode(piece.data, piece.size, room.iov_base);
        evbuffer_commit_space(out, &room, 1);
    }
}

static void put_escaped(struct evbuffer *out, struct bytes text)
{
    while (text.size > 0) {
        struct evbuffer_iovec room = reserve(out, MIN(text.size, PIECE_SIZE) + ESCAPE_LEAST_ROOM);

        room.iov_len = escape_encode(&text, room.iov_base, room.iov_len);
        evbuffer_commit_space(out, &room, 1);
    }
}

void reply_data(struct evbuffer *data, struct bytes bytes, enum encoding encoding)
{
    if (encoding == ENCODING_UTF8)
        put_escaped(data, bytes);
    else if (encoding == ENCODING_BASE64)
        put_base64(data, bytes);
    else if (bytes.size > 0)
        evbuffer_add(data, bytes.data, bytes.size);
}

static void start_answer(struct evbuffer *out, const char *id, const char *member)
{
    put(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    put(out, id ? id : "null");
    put(out, member);
}

char *reply_print(const json_t *result)
{
    return json_dumps(result, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(REAL_DIGITS));
}

void reply_result(struct evbuffer *out, const char *id, const char *result, struct evbuffer *fields)
{
    start_answer(out, id, ",\"result\":");
    if (!fields) {
        put(out, result);
        put(out, "}");
        return;
    }
    evbuffer_add(out, result, strlen(result) - strlen("}"));
    if (strcmp(result, "{}") != 0)
        put(out, ",");
    evbuffer_add_buffer(out, fields);
    put(out, "}}");
}

void reply_field(struct evbuffer *fields, const char *name, struct bytes value, bool base64)
{
    put(fields, evbuffer_get_length(fields) > 0 ? ",\"" : "\"");
    put(fields, name);
    put(fields, "\":\"");
    reply_data(fields, value, base64 ? ENCODING_BASE64 : ENCODING_UTF8);
    put(fields, "\"");
}

void reply_error(struct evbuffer *out, const char *id, const struct error *error)
{
    json_t *member = error_to_json(error);
    AUTO_FREE char *text = xcheck(reply_print(member));

    json_decref(member);
    start_answer(out, id, ",\"error\":");
    put(out, text);
    put(out, "}");
}

void reply_output(struct evbuffer *out, const char *id, const char *stream, enum encoding encoding,
                  struct evbuffer *data)
{
    put(out, "{\"jsonrpc\":\"2.0\",\"method\":\"output\",\"params\":{\"request\":");
    put(out, id);
    put(out, ",\"stream\":\"");
    put(out, stream);
    if (encoding == ENCODING_RAW) {
        evbuffer_add_printf(out, "\",\"size\":%zu}}\n", evbuffer_get_length(data));
        bulk_move(out, data);
    } else {
        put(out, "\",\"data\":\"");
        bulk_move(out, data);
        put(out, "\"}}\n");
    }
}

void reply_notification(struct evbuffer *out, const char *id, const char *method,
                        const json_t *params)
{
    AUTO_FREE char *text = xcheck(reply_print(params));

    evbuffer_add_printf(out, "{\"jsonrpc\":\"2.0\",\"method\":\"%s\",\"params\":{\"request\":%s,",
                        method, id);
    put(out, text + strlen("{"));
    put(out, "}");
}
