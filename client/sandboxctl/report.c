#include "client/sandboxctl/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/buffer.h"
#include "protocol/text.h"

/* Enough for any measurement, and short of where 0.1 prints as 0.10000000000000001. */
#define JSON_STYLE (JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

/* The bytes that a control character takes at the start of valid UTF-8, or 0. */
static size_t control_length(const unsigned char *text)
{
    if (text[0] == 0xc2 && text[1] < 0xa0)
        return 2;
    return text[0] < ' ' || text[0] == 0x7f;
}

static char *escape_controls(const char *text, const char *kept)
{
    AUTO_FREE char *valid = text_repair(text);
    struct buffer escaped = {0};
    for (const unsigned char *at = (unsigned char *)valid; *at; at++) {
        size_t length = control_length(at);
        if (length == 0 || strchr(kept, *at)) {
            buffer_append(&escaped, at, 1);
            continue;
        }
        at += length - 1;
        char code[sizeof("\\xff")];
        buffer_append(&escaped, code, (size_t)snprintf(code, sizeof(code), "\\x%02x", *at));
    }
    buffer_append(&escaped, "", 1);
    return (char *)escaped.data;
}

static PRINTF_LIKE(1, 0) void say(const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    AUTO_FREE char *escaped = escape_controls(text, "\n\t");
    fprintf(stderr, "sandboxctl: %s\n", escaped);
}

void report_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

int report_failure(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return STATUS_FAILED;
}

int report_error(struct sandboxd_error *error)
{
    if (!error)
        return 0;
    report_note("%s (%s)", sandboxd_error_message(error), sandboxd_error_kind(error));
    sandboxd_error_free(error);
    return STATUS_FAILED;
}

void report_json(const json_t *value, bool indented)
{
    json_dumpf(value, stdout, JSON_STYLE | (indented ? JSON_INDENT(2) : JSON_COMPACT));
    putchar('\n');
}

char *report_describe(const json_t *value)
{
    if (!value || json_is_null(value))
        return xstrdup("-");
    if (json_is_string(value))
        return escape_controls(json_string_value(value), "");
    AUTO_FREE char *text = xcheck(json_dumps(value, JSON_STYLE | JSON_COMPACT));
    return escape_controls(text, "");
}
