#include "protocol/scan.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/escape.h"
#include "protocol/utf8.h"

#define FIRST_CAPACITY 32

struct scanner {
    struct bytes text;
    size_t at;
    struct token *tokens;
    uint32_t count;
    uint32_t capacity;
    uint32_t open[SCAN_MAX_DEPTH]; /* the arrays and objects around `at`, by index */
    size_t depth;
    struct error *error;
};

/* The steps below return false once they have set `error`. */

static bool expected(struct scanner *scanner, const char *what)
{
    if (scanner->at == scanner->text.size)
        scanner->error = error_new(
            ERROR_PARSE_ERROR,
            "the line ends where JSON needs %s: send each request whole, on one line", what);
    else
        scanner->error =
            error_new(ERROR_PARSE_ERROR, "the line is not JSON: expected %s at byte %zu", what,
                      scanner->at + 1);
    return false;
}

static int peek(const struct scanner *scanner)
{
    return scanner->at < scanner->text.size ? scanner->text.data[scanner->at] : EOF;
}

static bool take(struct scanner *scanner, int character)
{
    if (peek(scanner) != character)
        return false;
    scanner->at++;
    return true;
}

static void skip_space(struct scanner *scanner)
{
    while (take(scanner, ' ') || take(scanner, '\t') || take(scanner, '\r') || take(scanner, '\n'))
        continue;
}

static struct token *start_token(struct scanner *scanner, enum token_type type)
{
    if (scanner->count == scanner->capacity) {
        scanner->capacity = scanner->capacity ? 2 * scanner->capacity : FIRST_CAPACITY;
        scanner->tokens = xreallocarray(scanner->tokens, scanner->capacity, sizeof(struct token));
    }

    struct token *token = &scanner->tokens[scanner->count++];

    *token = (struct token){.text.data = scanner->text.data + scanner->at, .type = type};
    return token;
}

static bool end_token(struct scanner *scanner, struct token *token)
{
    token->text.size = (size_t)(scanner->text.data + scanner->at - token->text.data);
    token->span = (uint32_t)(scanner->tokens + scanner->count - token);
    if (scanner->count <= SCAN_MAX_TOKENS)
        return true;
    scanner->error = error_with(
        error_new(ERROR_TOO_LARGE, "the line has more than %d keys and values: send less at a time",
                  SCAN_MAX_TOKENS),
        "limit", json_integer(SCAN_MAX_TOKENS));
    return false;
}

static bool scan_string(struct scanner *scanner)
{
    struct token *token = start_token(scanner, TOKEN_STRING);
    struct bytes rest = scanner->text;

    if (!take(scanner, '"'))
        return expected(scanner, "a string");
    bytes_take(&rest, scanner->at);
    scanner->at += escape_measure(rest, &token->escaped);
    if (take(scanner, '"'))
        return end_token(scanner, token);
    return expected(scanner, peek(scanner) == EOF ? "a closing quote" : "a valid escape");
}

static bool scan_digits(struct scanner *scanner)
{
    if (!isdigit(peek(scanner)))
        return expected(scanner, "a digit");
    while (isdigit(peek(scanner)))
        scanner->at++;
    return true;
}

static bool scan_number(struct scanner *scanner)
{
    struct token *token = start_token(scanner, TOKEN_NUMBER);

    take(scanner, '-');
    if (!take(scanner, '0') && !scan_digits(scanner))
        return false;
    if (take(scanner, '.') && !scan_digits(scanner))
        return false;
    if (take(scanner, 'e') || take(scanner, 'E')) {
        if (!take(scanner, '+'))
            take(scanner, '-');
        if (!scan_digits(scanner))
            return false;
    }
    return end_token(scanner, token);
}

static bool scan_word(struct scanner *scanner, enum token_type type, const char *word)
{
    struct token *token = start_token(scanner, type);
    size_t size = strlen(word);

    if (scanner->text.size - scanner->at < size || memcmp(token->text.data, word, size) != 0)
        return expected(scanner, "a value");
    scanner->at += size;
    return end_token(scanner, token);
}

static bool open_container(struct scanner *scanner, enum token_type type)
{
    if (scanner->depth == SCAN_MAX_DEPTH) {
        scanner->error =
            error_new(ERROR_PARSE_ERROR, "the line nests arrays and objects more than %d deep",
                      SCAN_MAX_DEPTH);
        return false;
    }
    scanner->open[scanner->depth++] = scanner->count;
    start_token(scanner, type);
    scanner->at++;
    return true;
}

/* Scans a scalar, or only the bracket of an array or an object. */
static bool start_value(struct scanner *scanner)
{
    skip_space(scanner);

    int first = peek(scanner);

    if (first == '{' || first == '[')
        return open_container(scanner, first == '{' ? TOKEN_OBJECT : TOKEN_ARRAY);
    if (first == '"')
        return scan_string(scanner);
    if (first == '-' || isdigit(first))
        return scan_number(scanner);
    if (first == 'n')
        return scan_word(scanner, TOKEN_NULL, "null");
    return scan_word(scanner, TOKEN_BOOLEAN, first == 't' ? "true" : "false");
}

static bool scan_key(struct scanner *scanner)
{
    skip_space(scanner);
    if (!scan_string(scanner))
        return false;
    skip_space(scanner);
    return take(scanner, ':') || expected(scanner, "a colon");
}

/* Closes the innermost container, or starts its next member. */
static bool continue_container(struct scanner *scanner)
{
    uint32_t index = scanner->open[scanner->depth - 1];
    bool is_object = scanner->tokens[index].type == TOKEN_OBJECT;
    bool is_empty = index + 1 == scanner->count;

    skip_space(scanner);
    if (take(scanner, is_object ? '}' : ']')) {
        scanner->depth--;
        return end_token(scanner, &scanner->tokens[index]);
    }
    if (!is_empty && !take(scanner, ','))
        return expected(scanner, is_object ? "a comma or `}`" : "a comma or `]`");
    return (!is_object || scan_key(scanner)) && start_value(scanner);
}

static bool scan_text(struct scanner *scanner)
{
    if (!start_value(scanner))
        return false;
    while (scanner->depth > 0)
        if (!continue_container(scanner))
            return false;
    skip_space(scanner);
    return peek(scanner) == EOF || expected(scanner, "the end of the line");
}

struct error *scan_json(struct bytes text, struct token **tokens)
{
    struct scanner scanner = {.text = text};
    size_t valid = utf8_valid_prefix(text.data, text.size);

    *tokens = NULL;
    if (valid < text.size)
        return error_new(ERROR_PARSE_ERROR,
                         "the line is not UTF-8 at byte %zu: send binary data as base64",
                         valid + 1);
    if (scan_text(&scanner))
        *tokens = scanner.tokens;
    else
        free(scanner.tokens);
    return scanner.error;
}

const struct token *token_after(const struct token *token)
{
    return token + token->span;
}

struct bytes token_inside(const struct token *string)
{
    return (struct bytes){string->text.data + 1, string->text.size - 2};
}

char *token_string(const struct token *string)
{
    struct bytes inside = token_inside(string);
    AUTO_FREE char *value = xmalloc(inside.size + 1);
    size_t size;

    if (!escape_decode(inside, (uint8_t *)value, &size) || memchr(value, '\0', size))
        return NULL;
    value[size] = '\0';
    return TAKE(value);
}

char *token_name(const struct token *string)
{
    struct bytes inside = token_inside(string);
    char *value = token_string(string);

    return value ? value : xstrndup((const char *)inside.data, inside.size);
}

bool token_is(const struct token *token, const char *value)
{
    if (token->type != TOKEN_STRING)
        return false;

    struct bytes inside = token_inside(token);
    size_t size = strlen(value);

    if (!token->escaped)
        return inside.size == size && memcmp(inside.data, value, size) == 0;
    if (inside.size > size * strlen("\\u0000"))
        return false;

    AUTO_FREE char *decoded = token_string(token);

    return decoded && strcmp(decoded, value) == 0;
}
