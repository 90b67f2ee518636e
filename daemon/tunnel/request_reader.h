/* Takes one hostile HTTP request apart as it comes, with http-parser. None of its framing is kept.
 */
#pragma once

#include <http_parser.h>
#include <jansson.h>

#include "protocol/buffer.h"

#define REQUEST_MAX_HEAD ((size_t)32 << 10)
#define REQUEST_MAX_HEADERS 256
#define REQUEST_CHUNKED (-1)

enum request_progress {
    REQUEST_IN_HEAD,
    REQUEST_IN_BODY,
    REQUEST_WHOLE,
};

/* It must not move between its init and its clear. */
struct request_reader {
    enum request_progress progress;
    const char *problem; /* a constant sentence, after which nothing more is read */
    bool is_too_large;   /* that is the problem */

    /* Once the head has come. */
    const char *method;
    char *target;      /* printable ASCII, with no space or `#` */
    json_t *headers;   /* valid lines; none is about the framing, the connection or the host */
    int64_t body_size; /* or REQUEST_CHUNKED */
    bool takes_chunks;
    bool keeps_alive;
    bool expects_continue;
    struct buffer body; /* decoded, for the owner to take */

    /* Private. */
    http_parser parser;
    struct buffer text; /* the target, or the header, that is being read */
    bool in_value;
    size_t head_size;
    size_t header_count;
};

void request_reader_init(struct request_reader *reader);
void request_reader_clear(struct request_reader *reader);

/* Returns how many of `bytes` it took. It leaves those that follow the request. */
size_t request_reader_feed(struct request_reader *reader, struct bytes bytes);
