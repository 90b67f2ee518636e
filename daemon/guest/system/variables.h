/* A process's environment: an array of NAME=value that ends with NULL. */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/*
 * The VARIABLEs of `message` and then `extra`, which ends with NULL; of two with one name, the
 * later wins. The caller frees the array, which borrows the strings.
 */
char **variables_collect(struct bytes message, const char *const *extra);

/* The value of a variable, or NULL. */
const char *variables_find(char *const *variables, const char *name);
const char *variables_find_in_message(struct bytes message, const char *name);
const char *variables_match(const char *variable, const char *name);
