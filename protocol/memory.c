#include "protocol/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *xcheck(void *allocated)
{
    if (!allocated) {
        fputs("sandboxd: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *xmalloc(size_t size)
{
    return xcheck(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return xcheck(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
    return xcheck(reallocarray(memory, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return text ? xcheck(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t size)
{
    return xcheck(strndup(text, size));
}

char *xvasprintf(const char *format, va_list arguments)
{
    char *text;

    return xcheck(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}

void memory_free_at(void *variable)
{
    free(*(void **)variable);
}

void memory_close_at(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
