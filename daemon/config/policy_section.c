#include "daemon/config/policy_section.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/config/profiles.h"

#define DEFAULT_PROFILES "[\"standard\", \"strict\", \"restricted\"]"
#define DEFAULT_CLONE_HOSTS "[\"github.com\", \"gitlab.com\", \"codeberg.org\", \"bitbucket.org\"]"
#define DEFAULT_SANDBOXES_PER_USER 64
#define DEFAULT_PERSISTENT_PER_USER 1024
#define DEFAULT_PARKED_SECONDS 86400

static json_t *list_or(const json_t *values, const char *key, const char *fallback)
{
    const json_t *list = json_object_get(values, key);

    return list ? value_share(list) : xcheck(json_loads(fallback, 0, NULL));
}

static uint64_t count_or(const json_t *values, const char *key, uint64_t fallback)
{
    const json_t *count = json_object_get(values, key);

    return count ? (uint64_t)json_integer_value(count) : fallback;
}

static bool has_own_profile(const struct document *document, const char *name)
{
    for (size_t i = 0; i < document->profile_count; i++)
        if (strcmp(document->profiles[i].name, name) == 0)
            return true;
    return false;
}

/* A configuration's own `e2b` may be older than the built-in one, and meant to be private. */
static json_t *list_profiles(const struct document *document)
{
    json_t *names = list_or(document->policy.values, "profiles", DEFAULT_PROFILES);

    if (!has_own_profile(document, "e2b") && !json_object_get(document->policy.values, "profiles"))
        json_array_append_new(names, json_string("e2b"));
    return names;
}

static struct error *check_profiles(const struct config *config, const json_t *names)
{
    struct error *error = NULL;

    for (size_t i = 0; !error && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!strchr(name, '*'))
            error = profiles_check_name(config, "profiles", name);
    }
    return error;
}

/* The name of an image that a profile builds must not be pulled in its place. */
static json_t *list_profile_images(const struct config *config)
{
    json_t *images = xcheck(json_array());

    for (size_t i = 0; i < config->profile_count; i++) {
        const struct profile *profile = &config->profiles[i];

        if (profile->settings->image && !profile->settings->dockerfile_dir &&
            policy_allows_profile(config->policy, profile->name))
            json_array_append_new(images, value_new_text(profile->settings->image));
    }
    return images;
}

struct error *policy_section_read(const struct document *document, struct config *config)
{
    const json_t *values = document->policy.values;
    const json_t *max_parked = json_object_get(values, "max_parked");

    config->policy = xmalloc(sizeof(*config->policy));
    *config->policy = (struct policy){
        .profiles = list_profiles(document),
        .unmatched_profile = has_own_profile(document, "docker") ? NULL : "docker",
        .images = list_or(values, "images", "[]"),
        .mounts = list_or(values, "mounts", "[]"),
        .networks = list_or(values, "networks", "[]"),
        .allow_hosts = list_or(values, "allow_hosts", "[]"),
        .clone_hosts = list_or(values, "clone_hosts", DEFAULT_CLONE_HOSTS),
        .routes = list_or(values, "routes", "[]"),
        .max_sandboxes_per_user =
            count_or(values, "max_sandboxes_per_user", DEFAULT_SANDBOXES_PER_USER),
        .max_persistent_per_user =
            count_or(values, "max_persistent_per_user", DEFAULT_PERSISTENT_PER_USER),
        .max_parked = max_parked ? json_number_value(max_parked) : DEFAULT_PARKED_SECONDS,
        .build = json_is_true(json_object_get(values, "build")),
        .trusted_only = !config->backend_type->separates_users,
    };
    config->policy->profile_images = list_profile_images(config);
    return document_locate(document, &document->policy,
                           check_profiles(config, config->policy->profiles));
}

void policy_section_free(struct policy *policy)
{
    if (!policy)
        return;
    json_decref(policy->profiles);
    json_decref(policy->profile_images);
    json_decref(policy->images);
    json_decref(policy->mounts);
    json_decref(policy->networks);
    json_decref(policy->allow_hosts);
    json_decref(policy->clone_hosts);
    json_decref(policy->routes);
    free(policy);
}
