/* Checks what a guest sends for `stat`, `list_dir` and `watch`, and turns it into JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "protocol/buffer.h"

/* A new answer to `stat`, or NULL if `status` is malformed. */
json_t *file_entry_status_to_json(struct bytes status);

/* The page that a guest was asked for. */
struct file_entry_query {
    const char *after; /* or NULL */
    uint64_t limit;
    bool recursive;
};

/* A new answer to `list_dir`, or NULL if `page` is malformed or is not what was asked for. */
json_t *file_entry_page_to_json(struct bytes page, bool more, const struct file_entry_query *query);

/* The name that a cursor stands for, which the caller frees, or NULL if it is no cursor. */
char *file_entry_name_of_cursor(const char *cursor);

/* New parameters of a `change` notification, or NULL if `entry` is malformed. */
json_t *file_entry_change_to_json(struct bytes entry, bool recursive);
