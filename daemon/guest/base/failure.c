#include "daemon/guest/base/failure.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_QUOTED_PATH 512

void failure_vset(struct buffer *result, enum failure failure, const char *format,
                  va_list arguments)
{
    AUTO_FREE char *sentence = xvasprintf(format, arguments);

    result->size = 0;
    message_put_number(result, FIELD_FAILURE, failure);
    message_put_string(result, FIELD_MESSAGE, sentence);
}

void failure_set(struct buffer *result, enum failure failure, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    failure_vset(result, failure, format, arguments);
    va_end(arguments);
}

void failure_set_too_large(struct buffer *result, uint64_t limit, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    failure_vset(result, FAILURE_TOO_LARGE, format, arguments);
    va_end(arguments);
    message_put_number(result, FIELD_SIZE, limit);
}

void failure_set_file(struct buffer *result, const char *verb, const char *path, int error,
                      const char *cause)
{
    AUTO_FREE char *bounded = xstrndup(path, PATH_MAX);

    failure_set(result, FAILURE_FILE, "cannot %s %.*s: %s", verb, LONGEST_QUOTED_PATH, path,
                cause ? cause : strerror(error));
    message_put_number(result, FIELD_ERRNO, (uint64_t)error);
    message_put_string(result, FIELD_PATH, bounded);
}

void failure_set_capacity(struct buffer *result, int error)
{
    if (error == EAGAIN)
        failure_set(result, FAILURE_CAPACITY,
                    "the sandbox is at its limit of processes; wait for some to end, or create it "
                    "with a higher `pids`");
    else
        failure_set(result, FAILURE_CAPACITY,
                    "the sandbox cannot start more work (%s); wait for its other calls to end",
                    strerror(error));
}

void failure_set_cancelled(struct buffer *result)
{
    failure_set(result, FAILURE_CANCELLED, CANCELLED_MESSAGE);
}

void failure_fatal(const char *what)
{
    fprintf(stderr, "sandboxd-guest: %s: %s\n", what, strerror(errno));
    exit(EXIT_FAILURE);
}
