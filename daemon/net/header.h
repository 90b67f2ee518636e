/* HTTP headers, each as one line of the form `Name: value`, without its end. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether it has a name, a colon, and no control character but tabs. */
bool header_is_valid(const char *line, size_t size);

/* What follows the colon and its blanks. */
const char *header_value(const char *line);

/*
 * `name` is a name or another line. One that ends with `*` stands for all that start so. Case does
 * not count, and `_` is `-`, as it is to servers that turn headers into variables.
 */
bool header_is(const char *line, const char *name);

/* The first of the strings in `lines` that is `name`, or NULL. */
const char *header_find(const json_t *lines, const char *name);

/* Whether it is about one connection, and so is never passed on. */
bool header_is_hop_by_hop(const char *line);
