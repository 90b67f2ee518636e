/* What the fuzz targets share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "protocol/buffer.h"
#include "protocol/error.h"

/* Each target defines this, and libFuzzer calls it with one input at a time. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Like assert(), but no build can turn it off. */
#define REQUIRE(condition) ((condition) ? (void)0 : harness_fail(__FILE__, __LINE__, #condition))

_Noreturn void harness_fail(const char *file, int line, const char *condition);

/* Cuts bytes into pieces. The cuts follow from the bytes, so that a finding can be replayed. */
struct pieces {
    struct bytes rest;
    uint64_t random;
    uint8_t *copy;
};

struct pieces harness_cut(struct bytes whole);

/*
 * Frees the last piece, and makes the next; false at the end. Each is an allocation of its own, so
 * that ASan sees a read past it, or a pointer that was kept.
 */
bool harness_next_piece(struct pieces *pieces, struct bytes *piece);

bool harness_same_bytes(struct bytes one, struct bytes other);
struct bytes harness_string_bytes(const json_t *string);

/* Requires that `error` is of this kind, and fit to send: one line of UTF-8. */
void harness_check_error(const struct error *error, enum error_kind kind);

/* A new value, as it is after being written to a file and read back. */
json_t *harness_reload(const json_t *value);
