/* The little that the gateway must know of the JSON-RPC that it passes on. Pure. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

/* No longer line has raw bytes behind it: it holds little but two ids. */
#define REQUESTS_RAW_LINE_SIZE ((size_t)16 << 10)

struct requests_outline {
    /* It gets one answer, with nothing running after that, and it waits for no more input. */
    bool is_self_contained;
    bool has_only_notifications;
    bool streams;
};

/* Of a request or a batch. Fails only with `parse_error`. */
struct error *requests_outline(struct bytes text, struct requests_outline *outline) MUST_USE;

/* How many raw bytes follow `line`, if it is a message of `method`. */
uint64_t requests_raw_size(struct bytes line, const char *method);

/* Makes part of a JSON text fit for one line, without changing whether it is valid. */
void requests_flatten(uint8_t *text, size_t size);
