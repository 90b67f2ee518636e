/* Results that say why an operation failed. Each replaces what `result` held. */
#pragma once

#include "protocol/memory.h"
#include "protocol/message.h"

#define CANCELLED_MESSAGE "the call was cancelled before it took effect"

void failure_set(struct buffer *result, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3, 4);

void failure_vset(struct buffer *result, enum failure failure, const char *format,
                  va_list arguments) PRINTF_LIKE(3, 0);
void failure_set_too_large(struct buffer *result, uint64_t limit, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* "cannot VERB PATH: CAUSE". A NULL `cause` is the usual text for `error`. */
void failure_set_file(struct buffer *result, const char *verb, const char *path, int error,
                      const char *cause);

/* No process, descriptor or memory could be had; `error` says which. */
void failure_set_capacity(struct buffer *result, int error);
void failure_set_cancelled(struct buffer *result);

/* Says what went wrong, with errno's text, and ends the guest and so the sandbox. */
_Noreturn void failure_fatal(const char *what);
