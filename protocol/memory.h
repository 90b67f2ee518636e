/*
 * Allocation and ownership.
 *
 * Every size in the daemon and the guest has a bound, so a failed allocation means that the
 * machine is out of memory. These functions then abort, and never return NULL.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define MUST_USE __attribute__((warn_unused_result))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A local variable that is freed, or a descriptor that is closed, when it leaves its scope. */
#define AUTO_FREE __attribute__((cleanup(memory_free_at)))
#define AUTO_CLOSE __attribute__((cleanup(memory_close_at)))

/* Moves a pointer or a descriptor out of a variable, which is left empty. */
#define TAKE(variable) TAKE_LEAVING(variable, NULL)
#define TAKE_FD(variable) TAKE_LEAVING(variable, -1)
#define TAKE_LEAVING(variable, empty)             \
    __extension__({                               \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })

void *xmalloc(size_t size);
void *xcalloc(size_t count, size_t size);
void *xreallocarray(void *memory, size_t count, size_t size);
char *xstrdup(const char *text); /* NULL gives NULL */
char *xstrndup(const char *text, size_t size);
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
char *xvasprintf(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* For a library's constructor that fails only for want of memory: returns its result or aborts. */
void *xcheck(void *allocated);

void memory_free_at(void *variable);
void memory_close_at(int *fd); /* keeps errno; leaves -1 */
