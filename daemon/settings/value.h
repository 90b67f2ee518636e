/* The kinds of value that settings and the configuration's other keys take. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "protocol/error.h"

#define VALUE_MAX_TEXT 4095
#define VALUE_MAX_NAME 128
#define VALUE_MAX_ITEMS 256

#define VALUE_DIGITS "0123456789"
#define VALUE_LOWER "abcdefghijklmnopqrstuvwxyz"
#define VALUE_ALPHANUMERIC VALUE_DIGITS VALUE_LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum value_shape {
    SHAPE_TEXT,
    SHAPE_FLAG,
    SHAPE_WHOLE,
    SHAPE_NUMBER,
    SHAPE_SET,      /* order means nothing, and a repeated item is dropped */
    SHAPE_BAG,      /* order means nothing */
    SHAPE_SEQUENCE, /* order counts */
    SHAPE_MAP,
};

/* Checks `value`, given for the key `name`, and makes a new value in canonical form. */
typedef struct error *value_parse_fn(const char *name, const json_t *value, json_t **result);

struct value_kind {
    enum value_shape shape;
    value_parse_fn *parse; /* for a list, of one item */

    /* Where a piece after a comma may continue the item before: whether this one starts its own. */
    bool (*starts_item)(const char *piece);

    /* Where a value keeps its spelling: whether two spellings mean the same. */
    bool (*same)(const char *one, const char *other);
};

struct key {
    const char *name;
    const struct value_kind *kind;
};

extern const struct value_kind value_flag;
extern const struct value_kind value_seconds;
extern const struct value_kind value_name; /* see value_is_name() */
extern const struct value_kind value_name_list;

/* An `invalid_params` for `name`, whose sentence starts with that name and goes on as given. */
struct error *value_error(const char *name, const char *format, ...) PRINTF_LIKE(2, 3);

struct error *value_parse(const struct key *key, const json_t *value, json_t **result) MUST_USE;

bool value_is_list(const struct value_kind *kind);

/* These take canonical values. */
bool value_same(const struct value_kind *kind, const json_t *one, const json_t *other);
bool value_list_has(const json_t *list, const json_t *item);
bool value_list_within(const json_t *list, const json_t *other);

/* The rest are parts for parsers. */

/* Borrows a string that is not empty, not too long, and free of control characters. */
struct error *value_get_text(const char *name, const json_t *value, const char **text) MUST_USE;

/* The same, as a new string, where a whole number may stand for its digits. */
struct error *value_get_text_or_digits(const char *name, const json_t *value, char **text) MUST_USE;

/* Letters and digits, with `_`, `.` and `-` after the first: a name as the engine has them. */
bool value_is_name(const char *text);

/* Reads `length` bytes, which must all be digits, as a number of at most `most`. */
bool value_read_digits(const char *text, size_t length, uint64_t most, uint64_t *number);

/* `choices` ends with NULL. */
struct error *value_parse_choice(const char *name, const json_t *value, const char *const *choices,
                                 json_t **result) MUST_USE;

struct value_range {
    uint64_t least;
    uint64_t most;
    bool or_zero; /* 0 is unlimited */
};

struct error *value_parse_count(const char *name, const json_t *value, struct value_range range,
                                json_t **result) MUST_USE;
struct error *value_parse_size(const char *name, const json_t *value, struct value_range range,
                               json_t **result) MUST_USE;

/* A new number: an integer if it is whole, so that 2 and 2.0 are equal. */
json_t *value_new_number(double number);
json_t *value_new_text(const char *text);

/* A new reference. Canonical values never change, so they are shared. */
json_t *value_share(const json_t *value);
