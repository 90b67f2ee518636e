#include "daemon/backend/docker/spec/persistence.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE_MODE 0700
#define USUAL_MODE 0755

static const enum owned_kind kinds[] = {OWNED_WORKDIR, OWNED_HOME};

char *persistence_folder(const char *persist_dir, const char *files)
{
    return xasprintf("%s/%s", persist_dir, files);
}

char *persistence_path(const char *persist_dir, const char *files, enum owned_kind kind)
{
    return xasprintf("%s/%s/%s", persist_dir, files,
                     kind == OWNED_HOME ? PERSISTENCE_HOME : PERSISTENCE_WORKDIR);
}

static struct error *fail(const char *action, const char *path)
{
    return error_new(ERROR_INTERNAL,
                     "cannot %s %s (%s): `persist_dir` must be a folder of the daemon's own",
                     action, path, strerror(errno));
}

static struct error *make_folder(const char *path, mode_t mode)
{
    return mkdir(path, mode) < 0 && errno != EEXIST ? fail("make", path) : NULL;
}

/* Its mode is not changed, since a mistaken `persist_dir` may be a folder that others need. */
static struct error *make_root(const char *path)
{
    struct error *error = make_folder(path, PRIVATE_MODE);
    struct stat status;

    if (error)
        return error;
    if (stat(path, &status) < 0)
        return fail("use", path);
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return error_new(ERROR_INTERNAL,
                         "other users can change %s, the `persist_dir`: give it to the daemon's "
                         "user, with mode 0700",
                         path);
    return NULL;
}

struct error *persistence_prepare(const char *persist_dir, const char *files)
{
    AUTO_FREE char *folder = persistence_folder(persist_dir, files);
    struct error *error = make_root(persist_dir);

    if (!error)
        error = make_folder(folder, PRIVATE_MODE);
    for (size_t i = 0; !error && i < COUNT_OF(kinds); i++) {
        AUTO_FREE char *path = persistence_path(persist_dir, files, kinds[i]);

        /* A purge that was cut short leaves a plain file. This cannot remove a folder. */
        unlink(path);
        error = make_folder(path, USUAL_MODE);
    }
    return error;
}

struct error *persistence_remove(const char *persist_dir, const char *files)
{
    AUTO_FREE char *folder = persistence_folder(persist_dir, files);

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        AUTO_FREE char *path = persistence_path(persist_dir, files, kinds[i]);

        if (remove(path) < 0 && errno != ENOENT)
            return fail("remove", path);
    }
    return rmdir(folder) < 0 && errno != ENOENT ? fail("remove", folder) : NULL;
}
