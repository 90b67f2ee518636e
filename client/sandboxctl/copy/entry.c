#include "client/sandboxctl/copy/entry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "protocol/memory.h"

static const char *const type_names[] = {
    [ENTRY_FILE] = "file",
    [ENTRY_FOLDER] = "dir",
    [ENTRY_LINK] = "symlink",
    [ENTRY_OTHER] = "other",
};

/* NULL unless the member is a string that is not empty and holds no NUL. */
static const char *text_of(const json_t *json, const char *key)
{
    const json_t *value = json_object_get(json, key);
    const char *text = json_string_value(value);
    return text && *text && strlen(text) == json_string_length(value) ? text : NULL;
}

static bool read_type(const char *name, enum entry_type *type)
{
    for (size_t index = 0; name && index < COUNT_OF(type_names); index++) {
        if (strcmp(name, type_names[index]) == 0) {
            *type = (enum entry_type)index;
            return true;
        }
    }
    return false;
}

bool entry_read(const json_t *json, struct entry *entry)
{
    const char *mode = text_of(json, "mode");
    if (!mode || strlen(mode) > strlen("7777") || mode[strspn(mode, "01234567")])
        return false;
    *entry = (struct entry){
        .mode = (mode_t)strtoul(mode, NULL, 8) & ACCESSPERMS,
        .target = text_of(json, "target"),
        .size = json_integer_value(json_object_get(json, "size")),
        .inexact = json_is_true(json_object_get(json, "inexact")),
    };
    return read_type(text_of(json, "type"), &entry->type) &&
           (entry->type != ENTRY_LINK || entry->target);
}
