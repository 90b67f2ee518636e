#include "daemon/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/buffer.h"

static int log_level = LOG_INFO;

void log_set_level(int priority)
{
    log_level = priority;
}

/* Callers choose their task ids, and must not be able to forge a line or drive a terminal. */
static void append_escaped(struct buffer *line, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        char escape[sizeof("\\xff")];

        if (*c >= ' ' && *c != 0x7f)
            buffer_append(line, c, 1);
        else
            buffer_append(line, escape, (size_t)snprintf(escape, sizeof(escape), "\\x%02x", *c));
    }
}

void log_write(int priority, const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;

    if (priority > log_level)
        return;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);

    append_escaped(&line, priority == LOG_WARNING ? "sandboxd: warning: " : "sandboxd: ");
    append_escaped(&line, text);
    buffer_append(&line, "\n", 1);
    fwrite(line.data, 1, line.size, stderr);
}
