#include "daemon/policy/mount_source.h"

#include <errno.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/policy/caller.h"
#include "daemon/settings/path.h"

/* `entry` is NULL if it does not exist. */
static bool others_can_replace(const struct stat *folder, const struct stat *entry)
{
    if (!caller_trusts_uid(folder->st_uid))
        return true;
    if (!(folder->st_mode & (S_IWGRP | S_IWOTH)))
        return false;
    return !(folder->st_mode & S_ISVTX) || !entry || !caller_trusts_uid(entry->st_uid);
}

/* `folder` holds the status of the parent of `path`, and is given that of `path`, if it exists. */
static struct error *check_step(const char *source, const char *path, struct stat *folder)
{
    struct stat entry;
    bool exists = lstat(path, &entry) == 0;

    if (!exists && errno != ENOENT)
        return error_param(ERROR_FORBIDDEN, "mounts",
                           "you may not mount `%s`, since the daemon cannot examine `%s` (%s): ask "
                           "the operator to let it",
                           source, path, strerror(errno));
    if (exists && S_ISLNK(entry.st_mode))
        return error_param(ERROR_FORBIDDEN, "mounts",
                           "you may not mount `%s`, since `%s` is a link: ask the operator to list "
                           "the real path in [policy]",
                           source, path);
    if (others_can_replace(folder, exists ? &entry : NULL))
        return error_param(ERROR_FORBIDDEN, "mounts",
                           "you may not mount `%s`, since a user could put a link in the place of "
                           "`%s`: ask the operator for a folder whose parents only root can write",
                           source, path);
    if (exists)
        *folder = entry;
    return NULL;
}

static struct error *check_path(const char *source)
{
    struct error *error = NULL;
    struct stat folder;

    if (stat("/", &folder) < 0)
        return error_new(ERROR_INTERNAL, "the daemon cannot examine `/`: %s", strerror(errno));
    for (size_t length = 0; !error && source[length];) {
        length += 1 + strcspn(source + length + 1, "/");

        AUTO_FREE char *path = xstrndup(source, length);
        error = check_step(source, path, &folder);
    }
    return error;
}

/* getmntent() has one buffer for all threads. */
static bool has_writable_mount(const char *source)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    const struct mntent *entry;
    struct mntent parsed;
    char line[2 * PATH_MAX];

    if (!table)
        return true;
    while ((entry = getmntent_r(table, &parsed, line, sizeof(line))))
        if (strcmp(entry->mnt_dir, source) != 0 && path_within(entry->mnt_dir, source) &&
            !hasmntopt(entry, MNTOPT_RO))
            break;
    endmntent(table);
    return entry != NULL;
}

struct error *mount_source_check(const void *sources, json_t **unused)
{
    struct error *error = NULL;

    (void)unused;
    for (size_t i = 0; !error && i < json_array_size(sources); i++) {
        const char *source = json_string_value(json_array_get(json_array_get(sources, i), 0));
        const char *refusal = json_string_value(json_array_get(json_array_get(sources, i), 1));

        error = check_path(source);
        if (!error && refusal && has_writable_mount(source))
            error = error_param(ERROR_FORBIDDEN, "mounts", "%s", refusal);
    }
    return error;
}
