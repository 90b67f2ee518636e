/*
 * Says how many raw bytes follow a line. That depends on the line alone, never on whether its call
 * succeeds, so that the bytes of a refused call are not read as requests. Pure.
 */
#pragma once

#include <stdint.h>

#include "protocol/error.h"
#include "protocol/scan.h"

/* One connection's. It starts as zeros but for `limit`. */
struct framing {
    uint64_t limit;
    bool has_asked_for_raw; /* so bytes may follow a line that cannot be understood */
};

/* Sets `*size`. After an error, nobody can know where the next line starts. */
struct error *framing_measure(struct framing *framing, const struct token *line, uint64_t *size)
    MUST_USE;

/* Whether a request that names no method that exists may have been meant as an `input` with bytes.
 */
bool framing_is_doubtful(const struct framing *framing, const struct token *request);
