#include "daemon/policy/policy.h"

#include <fnmatch.h>
#include <string.h>

#include "daemon/policy/mounts.h"
#include "daemon/settings/host_pattern.h"
#include "daemon/settings/image_name.h"
#include "daemon/settings/port.h"
#include "daemon/settings/table.h"
#include "daemon/settings/user.h"

/* One setting that a call changes. */
struct change {
    const struct policy *policy;
    const struct setting *setting;
    const char *name;
    const json_t *from;
    const json_t *to;
    const struct caller *caller;
};

/* Whether `name` is among `patterns`, in which `*` stands for any text. */
static bool matches(const json_t *patterns, const char *name)
{
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (!fnmatch(json_string_value(json_array_get(patterns, i)), name, 0))
            return true;
    return false;
}

bool policy_allows_profile(const struct policy *policy, const char *name)
{
    json_auto_t *exact = value_new_text(name);

    if (policy->unmatched_profile && strcmp(name, policy->unmatched_profile) == 0)
        return value_list_has(policy->profiles, exact);
    return matches(policy->profiles, name);
}

uint64_t policy_max_sandboxes(const struct policy *policy, const struct caller *caller)
{
    return caller_is_trusted(caller) ? UINT64_MAX : policy->max_sandboxes_per_user;
}

static struct error *not_listed(const char *param, const char *what, const char *key,
                                const char *item)
{
    return error_param(ERROR_FORBIDDEN, param,
                       "you may not use the %s `%s`: `%s = %s` in [policy] would allow it", what,
                       item, key, item);
}

/* For what no line of [policy] allows. `allowed` says what the caller may do. */
static struct error *refuse(const struct change *change, const char *allowed)
{
    return error_param(
        ERROR_FORBIDDEN, change->name,
        "you may %s: pick a profile that has the `%s` you need, or ask the operator for one",
        allowed, change->name);
}

static struct error *check_lower(const struct change *change)
{
    double from = json_number_value(change->from);
    double to = json_number_value(change->to);

    if (to > 0 && (from == 0 || to <= from))
        return NULL;
    return refuse(change, "only lower a limit, and not to 0");
}

static struct error *check_tightest(const struct change *change)
{
    json_auto_t *tightest = xcheck(json_loads(change->setting->tightest, JSON_DECODE_ANY, NULL));

    if (json_equal(change->to, tightest))
        return NULL;

    AUTO_FREE char *allowed =
        xasprintf("change `%s` only to %s", change->name, change->setting->tightest);
    return refuse(change, allowed);
}

/* A list that is null allows anything. */
static struct error *check_fewer(const struct change *change)
{
    if (json_is_array(change->to) &&
        (json_is_null(change->from) || value_list_within(change->to, change->from)))
        return NULL;
    return refuse(change, "not add to the profile's list");
}

static bool image_is_listed(const struct policy *policy, const char *image)
{
    for (size_t i = 0; i < json_array_size(policy->profile_images); i++)
        if (image_name_same(json_string_value(json_array_get(policy->profile_images, i)), image))
            return true;
    for (size_t i = 0; i < json_array_size(policy->images); i++)
        if (image_name_matches(json_string_value(json_array_get(policy->images, i)), image))
            return true;
    return false;
}

static struct error *check_image_name(const struct policy *policy, const struct caller *caller,
                                      const char *param, const char *image)
{
    AUTO_FREE char *digits = caller_name_files(caller, "");

    if (policy->build && image_name_is_build_of(image, digits))
        return NULL;
    if (image_name_may_be_id(image))
        return error_param(
            ERROR_FORBIDDEN, param,
            "you may not use `%s`, which could be an image's id: give a name and a tag", image);
    if (image_name_is_snapshot(image))
        return error_param(ERROR_FORBIDDEN, param,
                           "you may not name a snapshot as an image: give it as `snapshot`");
    return image_is_listed(policy, image) ? NULL : not_listed(param, "image", "images", image);
}

static struct error *check_image(const struct change *change)
{
    const char *image = json_string_value(change->to);

    return image ? check_image_name(change->policy, change->caller, "image", image)
                 : refuse(change, "not build an image");
}

/* A profile that leaves the user to the image is taken to run as root. */
static struct error *check_user(const struct change *change)
{
    const char *from = json_string_value(change->from);
    const char *to = json_string_value(change->to);

    if ((!from || user_is_root(from)) && to && !user_is_root(to))
        return NULL;
    return refuse(change, "only put another user in place of root");
}

static struct error *check_network(const struct change *change)
{
    const json_t *networks = change->policy->networks;
    const char *name = json_string_value(change->to);

    /* The engine also takes the start of a network's id, and so of the host network's. */
    bool exact_only = !strcmp(name, "host") || !name[strspn(name, VALUE_DIGITS "abcdef")];

    if (!strcmp(name, "none") ||
        (exact_only ? value_list_has(networks, change->to) : matches(networks, name)))
        return NULL;
    return not_listed("network", "network", "networks", name);
}

static struct error *check_hosts(const struct change *change)
{
    for (size_t i = 0; i < json_array_size(change->to); i++) {
        const char *host = json_string_value(json_array_get(change->to, i));

        if (!host_pattern_covered(change->from, host) &&
            !host_pattern_covered(change->policy->allow_hosts, host))
            return not_listed("allow_hosts", "host", "allow_hosts", host);
    }
    return NULL;
}

static struct error *check_routes(const struct change *change)
{
    for (size_t i = 0; i < json_array_size(change->to); i++) {
        const json_t *name = json_array_get(change->to, i);

        if (!value_list_has(change->from, name) &&
            !matches(change->policy->routes, json_string_value(name)))
            return not_listed("routes", "route", "routes", json_string_value(name));
    }
    return NULL;
}

static struct error *check_ports(const struct change *change)
{
    for (size_t i = 0; i < json_array_size(change->to); i++) {
        const json_t *item = json_array_get(change->to, i);

        if (port_from_json(item).host_port && !value_list_has(change->from, item))
            return error_param(
                ERROR_FORBIDDEN, "ports",
                "you may not choose the host's port in `%s`: give the sandbox's port alone",
                json_string_value(item));
    }
    return NULL;
}

static struct error *check_change(const struct change *change)
{
    switch (change->setting->rule) {
    case RULE_ANY:
    case RULE_MOUNTS: /* checked apart, since other settings can make the same mounts unsafe */
        return NULL;
    case RULE_LOWER:
        return check_lower(change);
    case RULE_TIGHTEST:
        return check_tightest(change);
    case RULE_FEWER:
        return check_fewer(change);
    case RULE_IMAGE:
        return check_image(change);
    case RULE_USER:
        return check_user(change);
    case RULE_NETWORK:
        return check_network(change);
    case RULE_HOSTS:
        return check_hosts(change);
    case RULE_ROUTES:
        return check_routes(change);
    case RULE_PORTS:
        return check_ports(change);
    case RULE_CLEAR:
        if (json_is_null(change->to))
            return NULL;
        break;
    case RULE_NO_CHANGE:
        break;
    }
    return refuse(change, "not change this setting");
}

/* Every setting is compared, named or not. One that the call names is the better one to report. */
static struct error *check_settings(const struct policy *policy, const struct caller *caller,
                                    const struct settings *base, const json_t *layer,
                                    const struct settings *result)
{
    AUTO_ERROR struct error *unnamed = NULL;
    const struct setting *setting;

    for (size_t i = 0; (setting = setting_at(i)); i++) {
        const char *name = setting->key.name;
        struct change change = {
            policy, setting, name, settings_value(base, name), settings_value(result, name),
            caller};

        if (setting->rule == RULE_ANY || value_same(setting->key.kind, change.from, change.to))
            continue;

        AUTO_ERROR struct error *error = check_change(&change);
        if (error && json_object_get(layer, name))
            return TAKE(error);
        if (!unnamed)
            unnamed = TAKE(error);
    }
    return TAKE(unnamed);
}

/* The engine gives that name to everyone on the network, in place of the real host of that name. */
static struct error *check_hostname(const struct settings *profile, const struct settings *result)
{
    const char *network = result->network;

    if (!result->hostname || (profile->hostname && !strcmp(profile->hostname, result->hostname)) ||
        !strcmp(network, "none") || !strcmp(network, "bridge") || !strcmp(network, "host"))
        return NULL;
    return error_param(ERROR_FORBIDDEN, "hostname",
                       "you may not choose a `hostname` on the network `%s`, which others share: "
                       "leave it out, and give names in a `group` as `aliases`",
                       network);
}

struct error *policy_check(const struct policy *policy, const struct caller *caller,
                           const struct profile *profile, const json_t *layer,
                           const struct settings *result)
{
    if (caller_is_trusted(caller))
        return NULL;
    if (policy->trusted_only)
        return error_new(ERROR_FORBIDDEN,
                         "the local back end serves only root and the daemon's own "
                         "user: run a daemon of your own");
    if (!policy_allows_profile(policy, profile->name))
        return not_listed("profile", "profile", "profiles", profile->name);

    struct error *error = check_settings(policy, caller, profile->settings, layer, result);
    if (!error)
        error = check_hostname(profile->settings, result);
    return error ? error : policy_mounts_check(policy, caller, profile->settings, result);
}

struct error *policy_check_clone_host(const struct policy *policy, const struct caller *caller,
                                      const char *host)
{
    if (caller_is_trusted(caller) || host_pattern_covered(policy->clone_hosts, host))
        return NULL;
    return not_listed("repo", "host", "clone_hosts", host);
}

struct error *policy_check_build(const struct policy *policy, const struct caller *caller)
{
    if (caller_is_trusted(caller) || policy->build)
        return NULL;
    return error_param(ERROR_FORBIDDEN, "content",
                       "you may not build an image: `build = true` in [policy] would allow it");
}

struct error *policy_check_base_image(const struct policy *policy, const struct caller *caller,
                                      const char *image)
{
    struct error *error = image_name_check("dockerfile", image);

    return error ? error : check_image_name(policy, caller, "dockerfile", image);
}

bool policy_gives_bridge(const struct policy *policy, const struct caller *caller)
{
    return caller_is_trusted(caller) || matches(policy->networks, "bridge");
}
