/* The lines of an INI file. */
#pragma once

#include "protocol/error.h"

#define INI_FILE_MAX_LINE (256 * 1024)

/* The strings are borrowed. A value is as it was typed, with its quotes and any comment. */
struct ini_file_handler {
    struct error *(*section)(void *context, unsigned line, const char *title);
    struct error *(*pair)(void *context, unsigned line, const char *key, const char *value);
};

/* Stops at the first mistake, and puts file and line before the sentence of a handler's error. */
struct error *ini_file_parse(const char *path, const struct ini_file_handler *handler,
                             void *context) MUST_USE;

/* Puts file and line before the sentence, and returns `error`. Accepts NULL. */
struct error *ini_file_locate(struct error *error, const char *path, unsigned line);
