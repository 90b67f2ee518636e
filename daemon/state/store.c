#include "daemon/state/store.h"

#include <dirent.h>
#include <errno.h>
#include <event2/util.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"

#define ID_FILE "id"
#define ID_LENGTH 12
#define RECORDS "sandboxes"
#define SNAPSHOTS "snapshots"
#define RECORD_SUFFIX ".json"
#define UNWANTED_SUFFIX ".unwanted"
#define DAMAGED_SUFFIX ".damaged"
#define TEMPORARY_FILE "draft"
#define MAX_FILE_SIZE ((off_t)16 << 20)

struct store {
    char *path;
    char *id;
    int directory; /* holds the lock */
    int records;
    int snapshots;
};

static struct error *store_error(const struct store *store, const char *doing)
{
    return error_new(ERROR_INTERNAL, "cannot %s the state directory %s: %s", doing, store->path,
                     strerror(errno));
}

/*
 * A rename survives the daemon's death, which is what records are for. `durable` also waits for the
 * disk, which would stall the loop for milliseconds if each record did it.
 */
static bool write_json(int directory, const char *name, const json_t *value, bool durable)
{
    AUTO_FREE char *text = xcheck(json_dumps(value, JSON_COMPACT));
    AUTO_CLOSE int fd =
        openat(directory, TEMPORARY_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    size_t size = strlen(text);

    if (fd < 0)
        return false;
    errno = ENOSPC; /* what a short write means */
    if (write(fd, text, size) == (ssize_t)size && (!durable || fsync(fd) == 0) &&
        renameat(directory, TEMPORARY_FILE, directory, name) == 0)
        return true;

    int cause = errno;
    unlinkat(directory, TEMPORARY_FILE, 0);
    errno = cause;
    return false;
}

static struct error *read_json(int directory, const char *name, json_t **value)
{
    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    json_error_t problem;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_new(ERROR_FILE_ERROR, "%s", strerror(errno));
    if (status.st_size > MAX_FILE_SIZE)
        return error_new(ERROR_INTERNAL, "it is too large");

    AUTO_FREE char *text = xmalloc((size_t)status.st_size);
    ssize_t size = read(fd, text, (size_t)status.st_size);
    if (size < 0)
        return error_new(ERROR_FILE_ERROR, "%s", strerror(errno));
    *value = json_loadb(text, (size_t)size, 0, &problem);
    return *value ? NULL : error_new(ERROR_INTERNAL, "%s", problem.text);
}

/* A new array of the names in a folder, or NULL with errno: a part of them would mislead. */
static json_t *list_files(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct dirent *entry;

    if (fd < 0)
        return NULL;

    DIR *listing = xcheck(fdopendir(fd));
    json_auto_t *files = xcheck(json_array());
    while (errno = 0, (entry = readdir(listing)))
        json_array_append_new(files, json_string_nocheck(entry->d_name));

    int cause = errno;
    closedir(listing);
    errno = cause;
    return cause ? NULL : TAKE(files);
}

/* A file's name less this suffix, which the caller frees, or NULL if it has another. */
static char *stem_of(const char *file, const char *suffix)
{
    const char *dot = strrchr(file, '.');

    return dot && strcmp(dot, suffix) == 0 ? xstrndup(file, (size_t)(dot - file)) : NULL;
}

/* One that is set aside counts: its container is kept, and goes by the same identity. */
static bool holds_records(int folder)
{
    if (folder < 0)
        return false;

    json_auto_t *files = list_files(folder);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *file = json_string_value(json_array_get(files, i));
        AUTO_FREE char *whole = stem_of(file, RECORD_SUFFIX);
        AUTO_FREE char *damaged = stem_of(file, DAMAGED_SUFFIX);

        if (whole || damaged)
            return true;
    }
    return !files;
}

static bool has_records(const struct store *store)
{
    return holds_records(store->records) || holds_records(store->snapshots);
}

/* The identity. */

static char *new_id(void)
{
    uint64_t random;

    evutil_secure_rng_get_bytes(&random, sizeof(random));
    return xasprintf("%0*llx", ID_LENGTH, (unsigned long long)(random >> (64 - 4 * ID_LENGTH)));
}

static struct error *write_identity(struct store *store, const struct config *config)
{
    json_auto_t *identity = json_pack("{ss ss ss}", "id", store->id, "instance", config->instance,
                                      "backend", config->backend);

    return write_json(store->directory, ID_FILE, identity, true) ? NULL
                                                                 : store_error(store, "write to");
}

/* `outdated` says that the identity is to be written, for which the directory is free. */
static struct error *read_identity(struct store *store, const struct config *config, bool *outdated)
{
    const char *id, *instance, *backend;
    json_auto_t *identity = NULL;

    if (faccessat(store->directory, ID_FILE, F_OK, 0) < 0 && !has_records(store)) {
        store->id = new_id();
        *outdated = true;
        return NULL;
    }

    AUTO_ERROR struct error *error = read_json(store->directory, ID_FILE, &identity);
    if (error ||
        json_unpack(identity, "{ss ss ss}", "id", &id, "instance", &instance, "backend",
                    &backend) ||
        strlen(id) != ID_LENGTH || strspn(id, "0123456789abcdef") != ID_LENGTH)
        return error_new(ERROR_INTERNAL,
                         "%s/" ID_FILE " is missing or damaged; restore it, or name another state "
                         "directory with --state-dir",
                         store->path);
    store->id = xstrdup(id);
    *outdated = strcmp(instance, config->instance) != 0 || strcmp(backend, config->backend) != 0;
    if (!*outdated || !has_records(store))
        return NULL;
    return error_new(
        ERROR_CONFLICT,
        "the state directory %s holds the tasks or snapshots of instance %s on the %s back end; "
        "configure those, or name another directory with --state-dir",
        store->path, instance, backend);
}

static struct error *load_identity(struct store *store, const struct config *config)
{
    bool outdated = false;
    struct error *error = read_identity(store, config, &outdated);

    return error || !outdated ? error : write_identity(store, config);
}

/* Opening. */

static bool make_directories(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);

    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, 0755);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

static struct error *open_folder(const struct store *store, const char *name, int *folder)
{
    if (mkdirat(store->directory, name, 0700) < 0 && errno != EEXIST)
        return store_error(store, "write to");
    *folder = openat(store->directory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *folder < 0 ? store_error(store, "open") : NULL;
}

static struct error *open_directories(struct store *store)
{
    if (!make_directories(store->path))
        return error_new(ERROR_INTERNAL,
                         "cannot make the state directory %s: %s; name another with --state-dir",
                         store->path, strerror(errno));
    store->directory = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->directory < 0)
        return store_error(store, "open");
    if (flock(store->directory, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return store_error(store, "lock");
        return error_new(ERROR_CONFLICT,
                         "another sandboxd is using the state directory %s; stop it, or name "
                         "another with --state-dir",
                         store->path);
    }

    struct error *error = open_folder(store, RECORDS, &store->records);
    return error ? error : open_folder(store, SNAPSHOTS, &store->snapshots);
}

static struct store *store_new(const struct config *config)
{
    struct store *store = xmalloc(sizeof(*store));

    *store = (struct store){
        .path = xstrdup(config->state_dir),
        .directory = -1,
        .records = -1,
        .snapshots = -1,
    };
    return store;
}

struct error *store_check(const struct config *config)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    struct store *store = store_new(config);
    struct error *error = NULL;
    bool outdated;

    store->directory = open(store->path, flags);
    if (store->directory >= 0) {
        store->records = openat(store->directory, RECORDS, flags);
        store->snapshots = openat(store->directory, SNAPSHOTS, flags);
        error = read_identity(store, config, &outdated);
    }
    store_free(store);
    return error;
}

struct error *store_open(const struct config *config, struct store **opened)
{
    struct store *store = store_new(config);
    struct error *error = open_directories(store);

    if (error || (error = load_identity(store, config)))
        store_free(store);
    else
        *opened = store;
    return error;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    memory_close_at(&store->snapshots);
    memory_close_at(&store->records);
    memory_close_at(&store->directory);
    free(store->path);
    free(store->id);
    free(store);
}

const char *store_id(const struct store *store)
{
    return store->id;
}

/* Records. */

struct error *store_save(struct store *store, const struct lease *lease,
                         const struct container_info *info)
{
    AUTO_FREE char *name = xasprintf("%s" RECORD_SUFFIX, info->name);
    json_auto_t *record = xcheck(record_to_json(lease, info));

    return write_json(store->records, name, record, false) ? NULL : store_error(store, "write to");
}

void store_forget(struct store *store, const char *container)
{
    AUTO_FREE char *name = xasprintf("%s" RECORD_SUFFIX, container);

    if (unlinkat(store->records, name, 0) < 0 && errno != ENOENT)
        log_warning("cannot remove %s/" RECORDS "/%s: %s", store->path, name, strerror(errno));
}

/* Returns what the record's file is called afterwards, which the caller frees. */
static char *set_aside(int folder, const char *stem, const struct error *error)
{
    AUTO_FREE char *file = xasprintf("%s" RECORD_SUFFIX, stem);
    AUTO_FREE char *aside = xasprintf("%s" DAMAGED_SUFFIX, stem);

    /* One that a later release wrote, or that cannot be opened now, may be fine another time. */
    if (error->kind != ERROR_UNSUPPORTED && error->kind != ERROR_FILE_ERROR &&
        renameat(folder, file, folder, aside) == 0)
        return TAKE(aside);
    return TAKE(file);
}

static void report_aside(const struct store *store, const char *file, const char *why)
{
    log_warning("the record %s/" RECORDS "/%s is set aside (%s); its container is kept until "
                "that file is removed",
                store->path, file, why);
}

static void load_file(struct store *store, const char *file, const struct store_visitor *visitor,
                      void *context)
{
    AUTO_FREE char *damaged = stem_of(file, DAMAGED_SUFFIX);
    AUTO_FREE char *container = stem_of(file, RECORD_SUFFIX);
    json_auto_t *record = NULL;
    struct container_info info = {0};
    struct lease lease = {0};

    if (damaged) {
        report_aside(store, file, "it was damaged");
        visitor->unreadable(context, damaged);
    }
    if (!container)
        return;

    AUTO_ERROR struct error *error = read_json(store->records, file, &record);
    if (!error)
        error = record_from_json(record, &lease, &info);
    if (!error && strcmp(info.name, container) != 0)
        error = error_new(ERROR_INTERNAL, "it names another container");
    if (error) {
        AUTO_FREE char *aside = set_aside(store->records, container, error);

        report_aside(store, aside, error->message);
        visitor->unreadable(context, container);
    } else {
        visitor->record(context, &lease, &info);
    }
    lease_clear(&lease);
    container_info_clear(&info);
}

struct error *store_load(struct store *store, const struct store_visitor *visitor, void *context)
{
    json_auto_t *files = list_files(store->records);

    if (!files)
        return store_error(store, "read");
    for (size_t i = 0; i < json_array_size(files); i++)
        load_file(store, json_string_value(json_array_get(files, i)), visitor, context);
    return NULL;
}

/* Snapshots. A key has one file at any time, and only a rename changes what that means. */

static struct error *write_unwanted(struct store *store, const char *key, const json_t *content)
{
    AUTO_FREE char *name = xasprintf("%s" UNWANTED_SUFFIX, key);

    return write_json(store->snapshots, name, content, false) ? NULL
                                                              : store_error(store, "write to");
}

static struct error *change_suffix(struct store *store, const char *key, const char *from,
                                   const char *to)
{
    AUTO_FREE char *before = xasprintf("%s%s", key, from);
    AUTO_FREE char *after = xasprintf("%s%s", key, to);

    if (renameat(store->snapshots, before, store->snapshots, after) < 0)
        return store_error(store, "write to");
    return NULL;
}

struct error *store_announce_snapshot(struct store *store, const char *key)
{
    json_auto_t *nothing = xcheck(json_object());

    return write_unwanted(store, key, nothing);
}

struct error *store_save_snapshot(struct store *store, const struct snapshot *snapshot)
{
    json_auto_t *record = snapshot_to_record(snapshot);
    struct error *error = write_unwanted(store, snapshot->key, record);

    return error ? error : change_suffix(store, snapshot->key, UNWANTED_SUFFIX, RECORD_SUFFIX);
}

struct error *store_retire_snapshot(struct store *store, const char *key)
{
    return change_suffix(store, key, RECORD_SUFFIX, UNWANTED_SUFFIX);
}

void store_forget_snapshot(struct store *store, const char *key)
{
    AUTO_FREE char *name = xasprintf("%s" UNWANTED_SUFFIX, key);

    if (unlinkat(store->snapshots, name, 0) < 0 && errno != ENOENT)
        log_warning("cannot remove %s/" SNAPSHOTS "/%s: %s", store->path, name, strerror(errno));
}

static void load_snapshot_file(struct store *store, const char *file,
                               const struct store_snapshot_visitor *visitor, void *context)
{
    AUTO_FREE char *unwanted = stem_of(file, UNWANTED_SUFFIX);
    AUTO_FREE char *key = stem_of(file, RECORD_SUFFIX);
    json_auto_t *record = NULL;
    struct snapshot snapshot = {0};

    if (unwanted && *unwanted)
        visitor->unwanted(context, unwanted);
    if (!key)
        return;

    AUTO_ERROR struct error *error = read_json(store->snapshots, file, &record);
    if (error || (error = snapshot_from_record(key, record, &snapshot))) {
        AUTO_FREE char *aside = set_aside(store->snapshots, key, error);

        log_warning("the record %s/" SNAPSHOTS "/%s is set aside (%s); its image is kept",
                    store->path, aside, error->message);
        return;
    }
    visitor->record(context, &snapshot);
    snapshot_clear(&snapshot);
}

struct error *store_load_snapshots(struct store *store,
                                   const struct store_snapshot_visitor *visitor, void *context)
{
    json_auto_t *files = list_files(store->snapshots);

    if (!files)
        return store_error(store, "read");
    for (size_t i = 0; i < json_array_size(files); i++)
        load_snapshot_file(store, json_string_value(json_array_get(files, i)), visitor, context);
    return NULL;
}
