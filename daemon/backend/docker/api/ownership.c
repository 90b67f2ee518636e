#include "daemon/backend/docker/api/ownership.h"

#include <string.h>

#include "daemon/backend/backend.h"
#include "daemon/backend/docker/api/reply.h"

static const struct {
    const char *word;
    const char *names_key; /* in an item of the engine's list */
} kinds[] = {
    [OWNED_SANDBOX] = {"", "Names"},
    [OWNED_UPLOAD] = {"-upload", "Names"},
    [OWNED_HELPER] = {"-helper", "RepoTags"},
    [OWNED_VOLUME] = {"-guest", "Name"},
    [OWNED_WORKDIR] = {"-workdir", "Name"},
    [OWNED_HOME] = {"-home", "Name"},
    [OWNED_TEMPORARY] = {"-temporary", "Name"},
    [OWNED_SCRATCH] = {NULL, "Name"},
    [OWNED_NETWORK] = {"-bridge", "Name"},
    [OWNED_GROUP] = {"-group", "Name"},
    [OWNED_UPLINK] = {"-uplink", "Name"},
};

char *ownership_name(const struct ownership *ownership, enum owned_kind kind, const char *digits)
{
    return xasprintf("sandboxd-%s%s-%s", ownership->owner, kinds[kind].word, digits);
}

char *ownership_random_name(const struct ownership *ownership, enum owned_kind kind)
{
    AUTO_FREE char *container = backend_name_container(ownership->owner);

    return ownership_name(ownership, kind, strrchr(container, '-') + 1);
}

json_t *ownership_labels(const struct ownership *ownership)
{
    return xcheck(json_pack("{s:s, s:s}", OWNERSHIP_INSTANCE_LABEL, ownership->instance,
                            OWNERSHIP_OWNER_LABEL, ownership->owner));
}

char *ownership_label_instruction(const char *label, const char *value, bool escapes)
{
    AUTO_BUFFER struct buffer quoted = {0};

    for (const char *next = value; *next; next++) {
        if (escapes && strchr("\\\"$", *next))
            buffer_append(&quoted, "\\", 1);
        buffer_append(&quoted, next, 1);
    }
    buffer_append(&quoted, "", 1);
    return xasprintf("LABEL %s=\"%s\"", label, (const char *)quoted.data);
}

char *ownership_filter(const struct ownership *ownership)
{
    json_auto_t *filter =
        xcheck(json_pack("{s:[s+, s+]}", "label", OWNERSHIP_INSTANCE_LABEL "=", ownership->instance,
                         OWNERSHIP_OWNER_LABEL "=", ownership->owner));

    return xcheck(json_dumps(filter, JSON_COMPACT));
}

bool ownership_has_name(const struct ownership *ownership, enum owned_kind kind, const char *name)
{
    AUTO_FREE char *prefix =
        kind == OWNED_SCRATCH ? xstrdup("") : ownership_name(ownership, kind, "");

    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;

    const char *digits = name + strlen(prefix);

    return *digits && !digits[strspn(digits, "0123456789abcdef")];
}

bool ownership_covers(const struct ownership *ownership, enum owned_kind kind, const char *name,
                      const json_t *labels)
{
    return ownership_has_name(ownership, kind, name) &&
           strcmp(reply_string(labels, OWNERSHIP_INSTANCE_LABEL), ownership->instance) == 0 &&
           strcmp(reply_string(labels, OWNERSHIP_OWNER_LABEL), ownership->owner) == 0;
}

/* Lists give `/NAME` for a container, and `NAME:latest`, in Podman behind a host, for an image. */
static void select_name(const struct ownership *ownership, enum owned_kind kind,
                        const json_t *listed, const json_t *labels, json_t *selected)
{
    const char *text = json_string_value(listed);

    if (!text)
        return;

    const char *slash = strrchr(text, '/');
    const char *start = slash ? slash + 1 : text;
    AUTO_FREE char *name = xstrndup(start, strcspn(start, ":"));

    if (ownership_covers(ownership, kind, name, labels))
        json_array_append_new(selected, json_string(name));
}

json_t *ownership_select(const struct ownership *ownership, enum owned_kind kind,
                         const json_t *listing)
{
    bool of_volumes = kind == OWNED_VOLUME || kind == OWNED_SCRATCH || kind == OWNED_TEMPORARY;
    const json_t *items = of_volumes ? json_object_get(listing, "Volumes") : listing;

    if (!json_is_array(items) && !json_is_null(items))
        return NULL;

    json_t *selected = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const json_t *names = json_object_get(item, kinds[kind].names_key);
        const json_t *labels = json_object_get(item, "Labels");

        select_name(ownership, kind, names, labels, selected);
        for (size_t j = 0; j < json_array_size(names); j++)
            select_name(ownership, kind, json_array_get(names, j), labels, selected);
    }
    return selected;
}
