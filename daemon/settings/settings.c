#include "daemon/settings/settings.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/settings/capability.h"
#include "daemon/settings/consistency.h"
#include "daemon/settings/layer.h"
#include "daemon/settings/mount.h"
#include "daemon/settings/port.h"
#include "daemon/settings/table.h"
#include "daemon/settings/tmpfs.h"
#include "daemon/settings/variables.h"

struct whole_settings {
    struct settings fields; /* these point into `values` */
    size_t references;
    json_t *values;       /* every setting, in canonical form */
    uint64_t shm_wanted;  /* as last named, so that it comes back when a layer raises `memory` */
    struct tmpfs tmpfs[]; /* each owns its target */
};

static struct whole_settings *whole_of(const struct settings *settings)
{
    return (struct whole_settings *)settings;
}

static void fill_field(struct settings *fields, const struct setting *setting, const json_t *value)
{
    void *field = (char *)fields + setting->field;

    switch (setting->key.kind->shape) {
    case SHAPE_TEXT:
        *(const char **)field = json_string_value(value);
        break;
    case SHAPE_FLAG:
        *(bool *)field = json_is_true(value);
        break;
    case SHAPE_WHOLE:
        *(uint64_t *)field = (uint64_t)json_integer_value(value);
        break;
    case SHAPE_NUMBER:
        *(double *)field = json_number_value(value);
        break;
    default:
        *(const json_t **)field = json_is_null(value) ? NULL : value;
    }
}

/* Takes the reference to `values`. */
static struct whole_settings *whole_new(json_t *values)
{
    const json_t *tmpfs = json_object_get(values, "tmpfs");
    struct whole_settings *whole =
        xcalloc(1, sizeof(*whole) + json_array_size(tmpfs) * sizeof(whole->tmpfs[0]));
    const struct setting *setting;

    whole->references = 1;
    whole->values = values;
    for (size_t i = 0; (setting = setting_at(i)); i++)
        if (setting->field != SETTING_NO_FIELD)
            fill_field(&whole->fields, setting, json_object_get(values, setting->key.name));
    whole->fields.capabilities = capability_mask(json_object_get(values, "cap_add"));
    whole->shm_wanted = whole->fields.shm_size;
    for (size_t i = 0; i < json_array_size(tmpfs); i++)
        whole->tmpfs[i] = tmpfs_split(xstrdup(json_string_value(json_array_get(tmpfs, i))));
    return whole;
}

const struct settings *settings_new_standard(void)
{
    json_t *values = xcheck(json_object());
    const struct setting *setting;

    for (size_t i = 0; (setting = setting_at(i)); i++)
        json_object_set_new(values, setting->key.name, setting_default(setting));
    return &whole_new(values)->fields;
}

const struct settings *settings_ref(const struct settings *settings)
{
    whole_of(settings)->references++;
    return settings;
}

void settings_unref(const struct settings *settings)
{
    struct whole_settings *whole = whole_of(settings);

    if (!whole || --whole->references > 0)
        return;
    for (size_t i = 0; i < json_array_size(settings->tmpfs); i++)
        free((char *)whole->tmpfs[i].target);
    json_decref(whole->values);
    free(whole);
}

void settings_unref_at(const struct settings **settings)
{
    settings_unref(*settings);
}

const char *settings_name_at(size_t index)
{
    return setting_at(index) ? setting_at(index)->key.name : NULL;
}

const json_t *settings_value(const struct settings *settings, const char *name)
{
    return json_object_get(whole_of(settings)->values, name);
}

struct error *settings_layer_from_params(const json_t *params, json_t **result)
{
    json_auto_t *layer = xcheck(json_object());
    const struct setting *setting;

    for (size_t i = 0; (setting = setting_at(i)); i++) {
        const json_t *given = json_object_get(params, setting->key.name);
        json_t *value;

        if (!given || json_is_null(given))
            continue;

        struct error *error = value_parse(&setting->key, given, &value);
        if (error)
            return error;
        json_object_set_new(layer, setting->key.name, value);
    }
    *result = TAKE(layer);
    return NULL;
}

static void fit_shm(struct whole_settings *whole, const struct settings *base)
{
    whole->shm_wanted = whole_of(base)->shm_wanted;
    whole->fields.shm_size = consistency_fit_shm(&whole->fields, base, whole->shm_wanted);
    json_object_set_new(whole->values, "shm_size",
                        xcheck(json_integer((json_int_t)whole->fields.shm_size)));
}

struct error *settings_apply(const struct settings *base, const json_t *layer,
                             const struct settings **result)
{
    json_t *values;

    if (json_object_size(layer) == 0) {
        *result = settings_ref(base);
        return NULL;
    }

    struct error *error = layer_merge(whole_of(base)->values, layer, &values);
    if (error)
        return error;

    AUTO_SETTINGS const struct settings *settings = &whole_new(values)->fields;
    if (!json_object_get(layer, "shm_size"))
        fit_shm(whole_of(settings), base);
    error = consistency_check(settings, layer);
    if (!error)
        *result = TAKE(settings);
    return error;
}

const char *settings_conflict(const struct settings *settings, const json_t *layer)
{
    return layer_conflict(whole_of(settings)->values, layer);
}

static int compare_texts(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* A new list that is the same for every order of `list`. */
static json_t *sorted_spellings(const json_t *list)
{
    size_t count = json_array_size(list);
    AUTO_FREE char **texts = xcalloc(count, sizeof(*texts));
    json_t *sorted = xcheck(json_array());

    for (size_t i = 0; i < count; i++)
        texts[i] = xcheck(json_dumps(json_array_get(list, i), JSON_COMPACT | JSON_ENCODE_ANY));
    qsort(texts, count, sizeof(*texts), compare_texts);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(sorted, value_new_text(texts[i]));
        free(texts[i]);
    }
    return sorted;
}

char *settings_start_key(const struct settings *settings)
{
    json_auto_t *parts = xcheck(json_array());
    const struct setting *setting;

    for (size_t i = 0; (setting = setting_at(i)); i++) {
        if (setting->time != FIXED_AT_START)
            continue;

        const json_t *value = settings_value(settings, setting->key.name);
        bool sort = json_array_size(value) > 1 && setting->key.kind->shape != SHAPE_SEQUENCE;
        json_array_append_new(parts, sort ? sorted_spellings(value) : value_share(value));
    }
    return xcheck(json_dumps(parts, JSON_COMPACT));
}

json_t *settings_to_json(const struct settings *settings)
{
    json_t *object = xcheck(json_object());
    const char *name;
    json_t *value;

    json_object_foreach(whole_of(settings)->values, name, value)
        json_object_set_new_nocheck(object, name,
                                    value == settings->env ? variables_conceal(value)
                                                           : xcheck(json_deep_copy(value)));
    return object;
}

struct error *settings_from_json(const json_t *object, const struct settings **result)
{
    json_auto_t *layer = NULL;

    if (!json_is_object(object))
        return value_error("settings", "must be an object");

    struct error *error = settings_layer_from_params(object, &layer);
    if (error)
        return error;
    variables_add_unknown(json_object_get(layer, "env"), json_object_get(object, "env"));

    AUTO_SETTINGS const struct settings *standard = settings_new_standard();
    return settings_apply(standard, layer, result);
}

struct mount settings_mount(const struct settings *settings, size_t index)
{
    return mount_from_json(json_array_get(settings->mounts, index));
}

struct port settings_port(const struct settings *settings, size_t index)
{
    return port_from_json(json_array_get(settings->ports, index));
}

struct tmpfs settings_tmpfs(const struct settings *settings, size_t index)
{
    return whole_of(settings)->tmpfs[index];
}
