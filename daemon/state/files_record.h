/* Whose persistent files go by a name, and its stored form, which every later release must read. */
#pragma once

#include "daemon/policy/caller.h"

#define FILES_VERSION 1

struct files_record {
    char *name; /* from caller_name_files(), which cannot be reversed */
    const struct caller *owner;
    char *task_id; /* NULL, with no `last_used_at`, for files that have no stored record */
    double last_used_at;
    bool is_unfilled; /* see persistent_is_unfilled() */
};

/* Frees what a record holds, and leaves it empty. */
void files_record_clear(struct files_record *files);

/* A new object. */
json_t *files_record_to_json(const struct files_record *files);

/* Fills in `files`, or leaves it as it is. */
struct error *files_record_from_json(json_t *record, struct files_record *files) MUST_USE;
