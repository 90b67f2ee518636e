#include "daemon/config/profiles.h"

#include <string.h>

#include "daemon/base/spelling.h"
#include "daemon/settings/table.h"
#include "protocol/added_user.h"

#define DEFAULT_WARM 2

struct built_in {
    const char *name;
    const char *parent; /* NULL starts from the defaults, whatever the file says of `standard` */
    const char *params;
    /* It came after the first release, so a section of its name replaces it instead of changing it.
     */
    bool gives_way;
    const char *idle_params; /* more, unless the file says when its parent idles out; or NULL */
};

static const struct built_in built_ins[] = {
    {"standard", NULL, "{}"},
    {"strict", NULL,
     "{\"workdir\": \"" SETTINGS_DEFAULT_WORKDIR "\", \"user\": \"1000:1000\", \"read_only\": true,"
     " \"scratch\": \"memory\", \"shm_size\": \"64m\", \"cap_drop\": [\"ALL\"], \"pids\": 256}"},
    {"restricted", "strict",
     "{\"allow_commands\": [\"git\", \"pytest\", \"python\", \"python3\", \"pip\", \"pip3\","
     " \"cat\", \"ls\", \"echo\", \"find\", \"grep\", \"head\", \"tail\", \"mkdir\", \"cp\","
     " \"mv\", \"touch\", \"chmod\"]}"},
    /* E2B's sandboxes last until their timeout, which may be a day, even if they are not used. */
    {"e2b", "standard", "{\"user\": \"" ADDED_USER "\", \"workdir\": \"" ADDED_USER_HOME "\"}",
     .gives_way = true, .idle_params = "{\"idle_timeout\": 86400}"},
    {"docker", "standard",
     "{\"cap_add\": [\"AUDIT_WRITE\", \"CHOWN\", \"DAC_OVERRIDE\", \"FOWNER\", \"FSETID\","
     " \"KILL\", \"MKNOD\", \"NET_BIND_SERVICE\", \"NET_RAW\", \"SETFCAP\", \"SETGID\","
     " \"SETPCAP\", \"SETUID\", \"SYS_CHROOT\"], \"no_new_privileges\": false,"
     " \"network\": \"bridge\", \"allow_hosts\": []}",
     .gives_way = true},
};

/* What a profile is made from. */
struct recipe {
    const struct section *section; /* or NULL */
    const struct profile *parent;  /* or NULL */
    const char *params;            /* a built-in profile's, or NULL */
    const char *idle_params;       /* likewise */
};

const struct profile *config_profile(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->profile_count; i++)
        if (!strcmp(config->profiles[i].name, name))
            return &config->profiles[i];
    return NULL;
}

struct error *profiles_check_name(const struct config *config, const char *key, const char *name)
{
    struct spelling spelling = {.typed = name};

    if (config_profile(config, name))
        return NULL;
    for (size_t i = 0; i < config->profile_count; i++)
        spelling_consider(&spelling, config->profiles[i].name);

    AUTO_FREE char *remedy = spelling_remedy(&spelling, "add a section for it");
    return value_error(key, "names `%s`, which is not a profile: %s", name, remedy);
}

static const json_t *own_value(const struct recipe *recipe, const char *key)
{
    return recipe->section ? json_object_get(recipe->section->values, key) : NULL;
}

static void list_profiles(const struct document *document, struct config *config,
                          struct recipe *recipes)
{
    for (size_t i = 0; i < COUNT_OF(built_ins); i++) {
        recipes[i].params = built_ins[i].params;
        config->profiles[config->profile_count++].name = xstrdup(built_ins[i].name);
    }
    for (size_t i = 0; i < document->profile_count; i++) {
        const struct section *section = &document->profiles[i];
        const struct profile *known = config_profile(config, section->name);
        size_t index = known ? (size_t)(known - config->profiles) : config->profile_count++;

        if (!known)
            config->profiles[index].name = xstrdup(section->name);
        if (index < COUNT_OF(built_ins) && built_ins[index].gives_way)
            recipes[index].params = NULL;
        recipes[index].section = section;
    }
}

static struct error *find_parent(const struct config *config, size_t index, struct recipe *recipe)
{
    const char *name = json_string_value(own_value(recipe, "inherit"));

    if (!name)
        name = index < COUNT_OF(built_ins) ? built_ins[index].parent : "standard";
    if (!name)
        return NULL;
    recipe->parent = config_profile(config, name);
    return profiles_check_name(config, "inherit", name);
}

static size_t parent_index(const struct config *config, const struct recipe *recipes, size_t index)
{
    return (size_t)(recipes[index].parent - config->profiles);
}

static const char *idle_params(const struct config *config, const struct recipe *recipes,
                               size_t index)
{
    if (!recipes[index].params || !built_ins[index].idle_params)
        return NULL;

    const struct recipe *parent = &recipes[parent_index(config, recipes, index)];
    bool is_chosen = own_value(parent, "idle_timeout") || own_value(parent, "inherit");

    return is_chosen ? NULL : built_ins[index].idle_params;
}

/* Replaces `*settings` with `layer` over them. */
static struct error *stack(const struct settings **settings, const json_t *layer)
{
    AUTO_SETTINGS const struct settings *base = TAKE(*settings);

    return settings_apply(base, layer, settings);
}

static struct error *stack_params(const struct settings **settings, const char *text)
{
    json_auto_t *params = xcheck(json_loads(text, 0, NULL));
    json_auto_t *layer = NULL;
    struct error *error = settings_layer_from_params(params, &layer);

    return error ? error : stack(settings, layer);
}

/* An empty value asks for the built-in default. */
static struct error *stack_section(const struct settings **settings, const struct section *section)
{
    json_auto_t *layer = xcheck(json_object());
    const char *name;
    json_t *value;

    json_object_foreach(section->values, name, value) {
        const struct setting *setting = setting_find(name);

        if (setting)
            json_object_set_new(
                layer, name, json_is_null(value) ? setting_default(setting) : json_incref(value));
    }
    return stack(settings, layer);
}

static struct error *build(const struct config *config, const struct recipe *recipe,
                           struct profile *profile)
{
    const json_t *warm = own_value(recipe, "warm");
    struct error *error = NULL;

    profile->follows_demand = !warm && (!recipe->parent || recipe->parent->follows_demand);
    if (warm)
        profile->warm = (uint64_t)json_integer_value(warm);
    else if (!strcmp(profile->name, config->default_profile))
        profile->warm = DEFAULT_WARM;
    profile->settings =
        recipe->parent ? settings_ref(recipe->parent->settings) : settings_new_standard();
    if (recipe->params)
        error = stack_params(&profile->settings, recipe->params);
    if (!error && recipe->idle_params)
        error = stack_params(&profile->settings, recipe->idle_params);
    if (!error && recipe->section)
        error = stack_section(&profile->settings, recipe->section);
    return error;
}

/* The profile at `index` could not be built, so its ancestors lead into a circle. */
static struct error *report_circle(const struct document *document, const struct config *config,
                                   const struct recipe *recipes, size_t index)
{
    for (size_t i = 0; i < config->profile_count || !own_value(&recipes[index], "inherit"); i++)
        index = parent_index(config, recipes, index);

    AUTO_FREE char *circle = xstrdup(config->profiles[index].name);
    size_t at = index;
    do {
        AUTO_FREE char *before = circle;

        at = parent_index(config, recipes, at);
        circle = xasprintf("%s -> %s", before, config->profiles[at].name);
    } while (at != index);
    return document_locate(
        document, recipes[index].section,
        value_error("inherit", "goes in a circle (%s): remove one link", circle));
}

/* Each round builds the profiles whose parents are built. */
static struct error *build_all(const struct document *document, struct config *config,
                               const struct recipe *recipes)
{
    for (size_t round = 0; round < config->profile_count; round++) {
        for (size_t i = 0; i < config->profile_count; i++) {
            if (config->profiles[i].settings || (recipes[i].parent && !recipes[i].parent->settings))
                continue;

            struct error *error = build(config, &recipes[i], &config->profiles[i]);
            if (error)
                return document_locate(document, recipes[i].section, error);
        }
    }
    for (size_t i = 0; i < config->profile_count; i++)
        if (!config->profiles[i].settings)
            return report_circle(document, config, recipes, i);
    return NULL;
}

struct error *profiles_build(const struct document *document, struct config *config)
{
    size_t most = COUNT_OF(built_ins) + document->profile_count;
    AUTO_FREE struct recipe *recipes = xcalloc(most, sizeof(*recipes));

    config->profiles = xcalloc(most, sizeof(*config->profiles));
    list_profiles(document, config, recipes);
    for (size_t i = 0; i < config->profile_count; i++) {
        struct error *error = find_parent(config, i, &recipes[i]);

        if (error)
            return document_locate(document, recipes[i].section, error);
        recipes[i].idle_params = idle_params(config, recipes, i);
    }
    return build_all(document, config, recipes);
}
