#include "daemon/settings/layer.h"

#include "daemon/settings/capability.h"
#include "daemon/settings/table.h"
#include "daemon/settings/variables.h"

static struct capability_sets merged_capabilities(const json_t *values, const json_t *layer)
{
    struct capability_sets sets = {
        .held = capability_mask(json_object_get(values, "cap_add")),
        .dropped = capability_mask(json_object_get(values, "cap_drop")),
    };

    return capability_change(sets, json_object_get(layer, "cap_add"),
                             json_object_get(layer, "cap_drop"));
}

static void merge_capabilities(const json_t *values, const json_t *layer, json_t *merged)
{
    struct capability_sets sets = merged_capabilities(values, layer);

    json_object_set_new(merged, "cap_add", capability_names(sets.held));
    json_object_set_new(merged, "cap_drop", capability_names(sets.dropped));
}

static struct error *merge_by_key(const struct key *key, const json_t *value, json_t *merged)
{
    json_t *map = xcheck(json_copy(json_object_get(merged, key->name)));

    json_object_update(map, (json_t *)value);
    json_object_set_new(merged, key->name, map);
    return variables_check_bounds(key, map);
}

/* Else one layer's Dockerfile would be built under the name of another layer's image. */
static void merge_source(const struct key *key, const json_t *layer, json_t *merged)
{
    json_t *value = json_object_get(layer, key->name);
    const struct setting *other;

    if (value_same(key->kind, value, json_object_get(merged, key->name)))
        return;
    json_object_set(merged, key->name, value);
    for (size_t i = 0; !json_is_null(value) && (other = setting_at(i)); i++)
        if (other->merge == MERGE_SOURCE && !json_object_get(layer, other->key.name))
            json_object_set_new(merged, other->key.name, json_null());
}

struct error *layer_merge(const json_t *values, const json_t *layer, json_t **result)
{
    json_auto_t *merged = xcheck(json_copy((json_t *)values));
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)layer, name, value) {
        const struct setting *setting = setting_find(name);
        struct error *error = NULL;

        switch (setting->merge) {
        case MERGE_REPLACE:
            json_object_set(merged, name, value);
            break;
        case MERGE_BY_KEY:
            error = merge_by_key(&setting->key, value, merged);
            break;
        case MERGE_SOURCE:
            merge_source(&setting->key, layer, merged);
            break;
        case MERGE_CAPABILITIES:
            merge_capabilities(values, layer, merged);
            break;
        }
        if (error)
            return error;
    }
    if (json_array_size(json_object_get(layer, "entrypoint")) > 0 &&
        !json_object_get(layer, "run_entrypoint"))
        json_object_set_new(merged, "run_entrypoint", json_true());
    *result = TAKE(merged);
    return NULL;
}

static bool map_agrees(const json_t *map, const json_t *named)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)named, key, value) {
        const json_t *held = json_object_get(map, key);

        if (!json_is_null(held) && !json_equal(held, value))
            return false;
    }
    return true;
}

static const char *capabilities_conflict(const json_t *values, const json_t *layer)
{
    uint64_t before = capability_mask(json_object_get(values, "cap_add"));
    uint64_t after = merged_capabilities(values, layer).held;

    return after & ~before ? "cap_add" : after != before ? "cap_drop" : NULL;
}

static const char *setting_conflict(const struct setting *setting, const json_t *values,
                                    const json_t *layer)
{
    const char *name = setting->key.name;
    const json_t *held = json_object_get(values, name);
    const json_t *named = json_object_get(layer, name);

    if (setting->merge == MERGE_CAPABILITIES)
        return capabilities_conflict(values, layer);
    if (setting->merge == MERGE_BY_KEY)
        return map_agrees(held, named) ? NULL : name;
    return value_same(setting->key.kind, held, named) ? NULL : name;
}

const char *layer_conflict(const json_t *values, const json_t *layer)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)layer, name, value) {
        const char *conflict = setting_conflict(setting_find(name), values, layer);

        if (conflict)
            return conflict;
    }
    return NULL;
}
