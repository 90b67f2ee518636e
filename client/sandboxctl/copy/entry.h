/* What `stat` and `list_dir` say of a file. It comes from a sandbox, so nothing is assumed. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

enum entry_type {
    ENTRY_FILE,
    ENTRY_FOLDER,
    ENTRY_LINK,
    ENTRY_OTHER
};

struct entry {
    enum entry_type type;
    mode_t mode;        /* with no setuid, setgid or sticky bit */
    const char *target; /* of a link; borrowed from the JSON */
    json_int_t size;
    bool inexact; /* its name or its target is not UTF-8 */
};

/* False if `json` is not such a description. */
bool entry_read(const json_t *json, struct entry *entry);
