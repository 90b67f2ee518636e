/* The text of the lines. Bulk bytes go around jansson, which is too slow for them. */
#pragma once

#include <jansson.h>

#include "client/lib/queue.h"

#pragma GCC visibility push(hidden)

/* Each appends one whole line, or appends nothing and returns false. */
bool sandboxd_wire_put(struct sandboxd_queue *out, const json_t *message);
bool sandboxd_wire_put_input(struct sandboxd_queue *out, json_int_t id, json_int_t request,
                             const void *data, size_t size, bool eof);
bool sandboxd_wire_put_raw_input(struct sandboxd_queue *out, json_int_t id, json_int_t request,
                                 size_t size);
bool sandboxd_wire_put_cancel(struct sandboxd_queue *out, json_int_t request);

/* An `output` notification. `stream` is static or borrowed, and `data` is borrowed. */
struct sandboxd_output {
    json_int_t request;
    const char *stream;
    const char *data;
    size_t size;
};

/*
 * True if the line is laid out exactly as the daemon writes output. `data` is then the raw text up
 * to the last quote, and is what a parser would give provided that it proves to be base64.
 */
bool sandboxd_wire_match_output(const char *line, size_t size, struct sandboxd_output *output);

/* The same from the parsed `params` of a notification. */
bool sandboxd_wire_read_output(const json_t *params, struct sandboxd_output *output);

#pragma GCC visibility pop
