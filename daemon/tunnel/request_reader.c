#include "daemon/tunnel/request_reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "daemon/net/header.h"
#include "protocol/memory.h"

#define MALFORMED "the request is not well-formed HTTP/1.1"

/* As the parser's callbacks do, these return 0 to go on. */

static int fail(struct request_reader *reader, const char *problem)
{
    reader->problem = problem;
    return -1;
}

static int overflow(struct request_reader *reader)
{
    reader->is_too_large = true;
    return fail(reader, "the request's head is too long, or has too many headers");
}

static int on_text(http_parser *parser, const char *data, size_t size)
{
    struct request_reader *reader = parser->data;

    reader->head_size += size;
    if (reader->head_size > REQUEST_MAX_HEAD)
        return overflow(reader);
    buffer_append(&reader->text, data, size);
    return 0;
}

static int end_target(struct request_reader *reader)
{
    AUTO_BUFFER struct buffer text = TAKE_LEAVING(reader->text, (struct buffer){0});

    for (size_t i = 0; i < text.size; i++)
        if (!isgraph(text.data[i]) || text.data[i] == '#')
            return fail(reader, "the request's path has a character that must be percent-encoded");
    buffer_append(&text, "", 1);
    reader->target = xstrdup((const char *)text.data);
    return 0;
}

static int end_header(struct request_reader *reader)
{
    AUTO_BUFFER struct buffer text = TAKE_LEAVING(reader->text, (struct buffer){0});

    reader->in_value = false;
    if (!header_is_valid((const char *)text.data, text.size))
        return fail(reader, MALFORMED);
    if (++reader->header_count > REQUEST_MAX_HEADERS)
        return overflow(reader);

    AUTO_FREE char *line = xstrndup((const char *)text.data, text.size);
    if (header_is(line, "Transfer-Encoding") && strcasecmp(header_value(line), "chunked") != 0)
        return fail(reader, "the only Transfer-Encoding that is taken is chunked");
    if (header_is(line, "Expect"))
        reader->expects_continue = true;
    else if (!header_is_hop_by_hop(line) && !header_is(line, "Host") &&
             !header_is(line, "Content-Length"))
        json_array_append_new(reader->headers, json_string_nocheck(line));
    return 0;
}

static int end_text(struct request_reader *reader)
{
    if (!reader->target)
        return end_target(reader);
    return reader->in_value ? end_header(reader) : 0;
}

/* Trailers come here too, and are dropped. */
static int on_name(http_parser *parser, const char *data, size_t size)
{
    struct request_reader *reader = parser->data;

    if (reader->progress != REQUEST_IN_HEAD)
        return 0;
    return end_text(reader) ? -1 : on_text(parser, data, size);
}

static int on_value(http_parser *parser, const char *data, size_t size)
{
    struct request_reader *reader = parser->data;

    if (reader->progress != REQUEST_IN_HEAD)
        return 0;
    if (!TAKE_LEAVING(reader->in_value, true))
        buffer_append(&reader->text, ": ", 2);
    return on_text(parser, data, size);
}

static int on_head(http_parser *parser)
{
    struct request_reader *reader = parser->data;
    uint64_t size = parser->flags & F_CONTENTLENGTH ? parser->content_length : 0;

    if (end_text(reader))
        return -1;
    if (parser->http_major != 1 || size > INT64_MAX)
        return fail(reader, MALFORMED);
    parser->upgrade = 0; /* an offer that is passed over, so what follows is still HTTP */
    reader->progress = REQUEST_IN_BODY;
    reader->method = http_method_str(parser->method);
    reader->body_size = parser->flags & F_CHUNKED ? REQUEST_CHUNKED : (int64_t)size;
    reader->takes_chunks = parser->http_minor > 0;
    reader->keeps_alive = reader->takes_chunks && http_should_keep_alive(parser);
    return 0;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    struct request_reader *reader = parser->data;

    buffer_append(&reader->body, data, size);
    return 0;
}

static int on_end(http_parser *parser)
{
    struct request_reader *reader = parser->data;

    reader->progress = REQUEST_WHOLE;
    http_parser_pause(parser, 1);
    return 0;
}

size_t request_reader_feed(struct request_reader *reader, struct bytes bytes)
{
    static const http_parser_settings settings = {
        .on_url = on_text,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    if (bytes.size == 0 || reader->problem || reader->progress == REQUEST_WHOLE)
        return 0;

    size_t taken =
        http_parser_execute(&reader->parser, &settings, (const char *)bytes.data, bytes.size);
    enum http_errno outcome = HTTP_PARSER_ERRNO(&reader->parser);
    if (outcome == HPE_HEADER_OVERFLOW)
        overflow(reader);
    else if (outcome != HPE_OK && outcome != HPE_PAUSED && !reader->problem)
        fail(reader, MALFORMED);
    return taken;
}

void request_reader_init(struct request_reader *reader)
{
    *reader = (struct request_reader){.headers = xcheck(json_array())};
    http_parser_init(&reader->parser, HTTP_REQUEST);
    reader->parser.data = reader;
}

void request_reader_clear(struct request_reader *reader)
{
    free(reader->target);
    json_decref(reader->headers);
    buffer_clear(&reader->body);
    buffer_clear(&reader->text);
}
