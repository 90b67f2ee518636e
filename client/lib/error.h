/* Making errors. None of these returns NULL: without memory they give a static "out_of_memory". */
#pragma once

#include "client/lib/sandboxd.h"

#pragma GCC visibility push(hidden)

struct sandboxd_error *sandboxd_error_new(const char *kind, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
struct sandboxd_error *sandboxd_error_no_memory(void) __attribute__((returns_nonnull));
struct sandboxd_error *sandboxd_error_copy(const struct sandboxd_error *error)
    __attribute__((returns_nonnull));

/* From the `error` member of an answer, which is borrowed. */
struct sandboxd_error *sandboxd_error_from_json(const json_t *object)
    __attribute__((returns_nonnull));

#pragma GCC visibility pop
