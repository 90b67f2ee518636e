#include "daemon/gateway/e2b/ports/response_reader.h"

#include <http_parser.h>
#include <stdlib.h>

#include "protocol/memory.h"

/* The server's library must have room to send them. */
#define MAX_HEADERS_SIZE ((size_t)16 << 10)

/* What a callback tells the parser. */
enum {
    GO_ON = 0,
    NO_BODY = 1,
    NO_MORE_HTTP = 2,
    STOP = -1,
};

enum part {
    PART_NONE,
    PART_NAME,
    PART_VALUE,
};

struct response_reader {
    http_parser parser;
    const struct response_handler *handler;
    void *context;
    bool is_for_head;
    bool is_past_head;
    struct buffer headers;
    enum part part; /* the last one, which may come in several pieces */
    enum response_state state;
};

static void begin_part(struct response_reader *reader, enum part part)
{
    if (reader->part != part && reader->part != PART_NONE)
        buffer_append(&reader->headers, "", 1);
    reader->part = part;
}

static int add_piece(struct response_reader *reader, enum part part, const char *data, size_t size)
{
    if (reader->is_past_head)
        return GO_ON;
    if (reader->headers.size + size > MAX_HEADERS_SIZE)
        return STOP;
    begin_part(reader, part);
    buffer_append(&reader->headers, data, size);
    return GO_ON;
}

static int on_name(http_parser *parser, const char *data, size_t size)
{
    return add_piece(parser->data, PART_NAME, data, size);
}

static int on_value(http_parser *parser, const char *data, size_t size)
{
    return add_piece(parser->data, PART_VALUE, data, size);
}

static int on_head(http_parser *parser)
{
    struct response_reader *reader = parser->data;
    unsigned status = parser->status_code;
    AUTO_BUFFER struct buffer headers = {0};

    if (status < HTTP_STATUS_CONTINUE)
        return STOP;
    begin_part(reader, PART_NONE);
    headers = TAKE_LEAVING(reader->headers, (struct buffer){0});
    if (status < HTTP_STATUS_OK && status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        return NO_BODY;
    reader->is_past_head = true;
    reader->handler->head(reader->context, status,
                          parser->flags & F_CONTENTLENGTH ? parser->content_length
                                                          : RESPONSE_UNKNOWN_SIZE,
                          buffer_bytes(&headers));
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return NO_MORE_HTTP;
    return reader->is_for_head || status == HTTP_STATUS_NO_CONTENT ||
                   status == HTTP_STATUS_NOT_MODIFIED
               ? NO_BODY
               : GO_ON;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    struct response_reader *reader = parser->data;

    reader->handler->body(reader->context, (struct bytes){(const uint8_t *)data, size});
    return GO_ON;
}

static int on_complete(http_parser *parser)
{
    struct response_reader *reader = parser->data;

    if (!reader->is_past_head)
        return GO_ON;
    reader->state = parser->status_code == HTTP_STATUS_SWITCHING_PROTOCOLS ? RESPONSE_UPGRADED
                                                                           : RESPONSE_FINISHED;
    http_parser_pause(parser, 1);
    return GO_ON;
}

/* No bytes are the end. */
static void parse(struct response_reader *reader, struct bytes *input)
{
    static const http_parser_settings settings = {.on_header_field = on_name,
                                                  .on_header_value = on_value,
                                                  .on_headers_complete = on_head,
                                                  .on_body = on_body,
                                                  .on_message_complete = on_complete};

    if (reader->state != RESPONSE_UNFINISHED)
        return;
    bytes_take(input, http_parser_execute(&reader->parser, &settings, (const char *)input->data,
                                          input->size));
    if (reader->state == RESPONSE_UNFINISHED && HTTP_PARSER_ERRNO(&reader->parser) != HPE_OK)
        reader->state = RESPONSE_BROKEN;
}

enum response_state response_reader_feed(struct response_reader *reader, struct bytes *input)
{
    if (input->size > 0)
        parse(reader, input);
    return reader->state;
}

enum response_state response_reader_end(struct response_reader *reader)
{
    parse(reader, &(struct bytes){(const uint8_t *)"", 0});
    if (reader->state == RESPONSE_UNFINISHED)
        reader->state = RESPONSE_BROKEN;
    return reader->state;
}

struct response_reader *response_reader_new(bool is_for_head,
                                            const struct response_handler *handler, void *context)
{
    struct response_reader *reader = xmalloc(sizeof(*reader));

    *reader = (struct response_reader){
        .handler = handler, .context = context, .is_for_head = is_for_head};
    http_parser_init(&reader->parser, HTTP_RESPONSE);
    reader->parser.data = reader;
    return reader;
}

void response_reader_free(struct response_reader *reader)
{
    if (reader)
        buffer_clear(&reader->headers);
    free(reader);
}
