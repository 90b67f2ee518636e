/* Reads the response of a server in a sandbox, which is hostile, with http-parser. Pure. */
#pragma once

#include "protocol/buffer.h"

#define RESPONSE_UNKNOWN_SIZE UINT64_MAX

struct response_reader;

/* These must not free it. Interim responses, such as 100, and trailers are passed over. */
struct response_handler {
    /* In `headers`, each name and each value ends with NUL. */
    void (*head)(void *context, unsigned status, uint64_t size, struct bytes headers);
    void (*body)(void *context, struct bytes bytes);
};

enum response_state {
    RESPONSE_UNFINISHED,
    RESPONSE_FINISHED,
    RESPONSE_UPGRADED, /* all that follows its head is another protocol */
    RESPONSE_BROKEN,
};

struct response_reader *response_reader_new(bool is_for_head,
                                            const struct response_handler *handler, void *context);
void response_reader_free(struct response_reader *reader); /* accepts NULL */

/* Takes from `input` what belongs to the response. Only RESPONSE_UNFINISHED ever changes. */
enum response_state response_reader_feed(struct response_reader *reader, struct bytes *input);

/* The server has closed the connection. It is not RESPONSE_UNFINISHED after this. */
enum response_state response_reader_end(struct response_reader *reader);
