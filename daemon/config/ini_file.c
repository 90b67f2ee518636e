#include "daemon/config/ini_file.h"

#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/text.h"
#include "protocol/utf8.h"

#define MAX_LINES 100000
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BLANKS " \t"
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

struct parser {
    FILE *file;
    const struct ini_file_handler *handler;
    void *context;
    unsigned line;
    struct error *error;
};

struct error *ini_file_locate(struct error *error, const char *path, unsigned line)
{
    if (!error)
        return NULL;

    AUTO_FREE char *sentence = TAKE(error->message);
    AUTO_FREE char *located = xasprintf("%s:%u: %s", path, line, sentence);
    error->message = text_repair(located);
    return error;
}

static struct error *mistake(const char *sentence)
{
    return error_new(ERROR_INVALID_PARAMS, "%s", sentence);
}

static struct error *line_too_long(const char *line)
{
    const char *key = line + strspn(line, BLANKS);

    return error_new(ERROR_INVALID_PARAMS,
                     "`%.*s` is on a line longer than %d KiB: repeat the key to add to a list",
                     (int)strspn(key, KEY_CHARACTERS), key, INI_FILE_MAX_LINE / 1024);
}

/* A line ends with LF, CRLF or CR, which is left out. `line` has room for the longest. */
static struct error *read_line(FILE *file, char *line)
{
    size_t length = 0;
    int byte;

    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        line[length] = '\0';
        if (byte == '\0')
            return mistake("the file holds NUL bytes, as UTF-16 does: save it as UTF-8");
        if (length == INI_FILE_MAX_LINE)
            return line_too_long(line);
        line[length++] = (char)byte;
    }
    line[length] = '\0';
    if (byte == '\r' && (byte = getc(file)) != '\n')
        ungetc(byte, file);
    return ferror(file)
               ? error_new(ERROR_INVALID_PARAMS, "cannot read the file: %s", strerror(errno))
               : NULL;
}

static bool is_blank_or_comment(const char *text)
{
    return strchr(";#", text[strspn(text, BLANKS)]) != NULL;
}

/* inih does not report a section that has no keys, and cuts a long title. */
static struct error *take_section(struct parser *parser, const char *text)
{
    const char *end = strchr(text, ']');

    if (!end || !is_blank_or_comment(end + 1))
        return mistake("a section's title must stand alone on its line, as `[daemon]` does");

    AUTO_FREE char *title = xstrndup(text + 1, (size_t)(end - text - 1));
    return parser->handler->section(parser->context, parser->line, title);
}

/* Text copied from a web page has no-break spaces. Those inside a value are kept. */
static void blank_no_break_spaces(char *text)
{
    const size_t width = strlen(NO_BREAK_SPACE);
    bool in_value = false;

    for (char *at = text; *at; at++) {
        if (!strncmp(at, NO_BREAK_SPACE, width))
            memset(at, ' ', width);
        else if (in_value && !strchr(BLANKS, *at))
            break;
        in_value = in_value || strchr("=:", *at);
    }
}

/* Leaves in `line` what inih should see: a pair, or nothing. */
static struct error *screen_line(struct parser *parser, char *line)
{
    char *text = line;

    if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    blank_no_break_spaces(text);
    text += strspn(text, BLANKS);

    size_t length = is_blank_or_comment(text) ? 0 : strlen(text);
    if (utf8_valid_prefix((const uint8_t *)text, length) < length)
        return mistake("this line is not valid UTF-8: save the file as UTF-8");

    struct error *error = *text == '[' ? take_section(parser, text) : NULL;
    if (*text == '[')
        length = 0;
    memmove(line, text, length);
    line[length] = '\0';
    return error;
}

static char *next_line(char *line, int room, void *stream)
{
    struct parser *parser = stream;

    if (parser->error || feof(parser->file))
        return NULL;
    if (++parser->line > MAX_LINES)
        parser->error = error_new(ERROR_INVALID_PARAMS, "the file has over %d lines", MAX_LINES);
    else if (room <= INI_FILE_MAX_LINE)
        parser->error = mistake("this build of inih cuts long lines: use Debian's libinih");
    else
        parser->error = read_line(parser->file, line);
    if (!parser->error)
        parser->error = screen_line(parser, line);
    return parser->error ? NULL : line;
}

static int take_pair(void *user, const char *section, const char *key, const char *value)
{
    struct parser *parser = user;

    (void)section;
    parser->error = parser->handler->pair(parser->context, parser->line, key, value);
    return !parser->error;
}

static void configure_inih(void)
{
    ini_use_stack = false;
    ini_allow_realloc = false;
    ini_initial_alloc = ini_max_line = INI_FILE_MAX_LINE + (int)sizeof("\r\n");
    ini_allow_multiline = false;
    ini_allow_inline_comments = false; /* it would find them inside quotes too */
    ini_stop_on_first_error = true;
}

struct error *ini_file_parse(const char *path, const struct ini_file_handler *handler,
                             void *context)
{
    struct parser parser = {.file = fopen(path, "re"), .handler = handler, .context = context};

    if (!parser.file)
        return error_new(ERROR_INVALID_PARAMS,
                         "%s: cannot read the configuration (%s): check its path and permissions",
                         path, strerror(errno));
    configure_inih();

    int failed = ini_parse_stream(next_line, &parser, take_pair, &parser);
    fclose(parser.file);
    /* The line is not quoted: it may be part of a secret. */
    if (failed && !parser.error)
        parser.error = mistake("this line is not `key = value`, `[section]` or a comment: to go on "
                               "with a list, repeat its key");
    return ini_file_locate(parser.error, path, parser.line);
}
