#include "daemon/policy/mounts.h"

#include <string.h>

#include "daemon/policy/mount_source.h"
#include "daemon/settings/image_name.h"
#include "daemon/settings/path.h"
#include "daemon/settings/user.h"

static bool runs_as_caller(const struct settings *settings, const struct caller *caller)
{
    const char *own = caller_user(caller);

    return own && settings->user && !strcmp(settings->user, own) && !settings->capabilities;
}

static bool same_value(const struct value_kind *kind, const char *name, const struct settings *one,
                       const struct settings *other)
{
    return value_same(kind, settings_value(one, name), settings_value(other, name));
}

/* Unless the user is given in numbers, the image decides whose files the sandbox writes. */
static bool runs_as_profile(const struct settings *result, const struct settings *profile)
{
    return same_value(&user_kind, "user", result, profile) &&
           ((result->user && user_is_numeric(result->user)) ||
            same_value(&image_name_kind, "image", result, profile));
}

static struct error *check_listed(const struct policy *policy, struct mount mount)
{
    json_auto_t *source = value_new_text(mount.source);

    if (value_list_has(policy->mounts, source))
        return NULL;
    return error_param(ERROR_FORBIDDEN, "mounts",
                       "you may not mount `%s`: `mounts = %s` in [policy] would allow it",
                       mount.source, mount.source);
}

static struct error *refuse_writing(struct mount mount, const struct caller *caller,
                                    const char *rule)
{
    if (!caller_user(caller))
        return error_param(ERROR_FORBIDDEN, "mounts", "`%s` %s", mount.source, rule);
    return error_param(ERROR_FORBIDDEN, "mounts",
                       "`%s` %s, unless the sandbox runs with `user` %s and `cap_drop` ALL",
                       mount.source, rule, caller_user(caller));
}

/* The engine makes a missing mount point as root, which here would be in the host's folder. */
static struct error *check_not_nested(const struct settings *result, struct mount inner)
{
    for (size_t i = 0; i < json_array_size(result->mounts); i++) {
        struct mount outer = settings_mount(result, i);

        if (!outer.read_only && strcmp(inner.target, outer.target) != 0 &&
            path_within(inner.target, outer.target))
            return error_param(ERROR_FORBIDDEN, "mounts",
                               "you may not mount `%s` inside the writable mount at `%s`: choose a "
                               "target outside it",
                               inner.target, outer.target);
    }
    return NULL;
}

/*
 * The operator chose a profile's mounts as a set, in which one may hide or protect part of another,
 * and chose who writes to them. They need no listing while the call keeps that set.
 */
static bool is_inherited(const struct settings *profile, const struct settings *result, size_t i)
{
    return value_list_has(profile->mounts, json_array_get(result->mounts, i)) &&
           value_list_within(profile->mounts, result->mounts);
}

static bool may_write(const struct caller *caller, const struct settings *profile,
                      const struct settings *result, size_t i)
{
    /* Not even the profile's: a caller that has only a name is no user of the host. */
    if (!caller_has_uid(caller) && *settings_mount(result, i).source == '/')
        return false;
    return runs_as_caller(result, caller) ||
           (is_inherited(profile, result, i) && runs_as_profile(result, profile));
}

struct error *policy_mounts_check(const struct policy *policy, const struct caller *caller,
                                  const struct settings *profile, const struct settings *result)
{
    struct error *error = NULL;

    for (size_t i = 0; !error && i < json_array_size(result->mounts); i++) {
        struct mount mount = settings_mount(result, i);
        bool inherited = is_inherited(profile, result, i);

        if (!inherited)
            error = check_listed(policy, mount);
        if (!error && (!mount.read_only || mount.relabel) && !may_write(caller, profile, result, i))
            error = refuse_writing(mount, caller,
                                   "may be mounted only read-only and without relabelling");
        if (!error && !inherited)
            error = check_not_nested(result, mount);
    }
    return error;
}

struct job *policy_mounts_examine(struct blocking_pool *pool, const struct caller *caller,
                                  const struct settings *profile, const struct settings *result,
                                  blocking_job_done_fn *done, void *context)
{
    json_auto_t *sources = xcheck(json_array());

    for (size_t i = 0; !caller_is_trusted(caller) && i < json_array_size(result->mounts); i++) {
        struct mount mount = settings_mount(result, i);
        /* Not every engine and kernel carries `ro` over to the mounts below a folder. */
        AUTO_ERROR struct error *refusal =
            may_write(caller, profile, result, i)
                ? NULL
                : refuse_writing(
                      mount, caller,
                      "holds a writable file system, so it may not be mounted even read-only");

        if (*mount.source == '/')
            json_array_append_new(sources, xcheck(json_pack("[s s?]", mount.source,
                                                            refusal ? refusal->message : NULL)));
    }
    if (json_array_size(sources) == 0)
        return NULL;
    return blocking_job_thread(pool, mount_source_check, TAKE(sources), "a source in `mounts`",
                               done, context);
}
