#include "daemon/sandbox/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"

#define ID_FILE "id"
#define ID_LENGTH 12
#define RECORDS "sandboxes"
#define RECORD_SUFFIX ".json"
#define DAMAGED_SUFFIX ".damaged"
#define DRAFT "draft"
#define MAX_FILE_SIZE ((off_t)16 << 20)

struct store {
    char *path;
    char *id;
    int directory; /* holds the lock */
    int records;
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
    AUTO_CLOSE int fd = openat(directory, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    size_t size = strlen(text);

    if (fd < 0)
        return false;
    errno = ENOSPC; /* what a short write means */
    if (write(fd, text, size) == (ssize_t)size && (!durable || fsync(fd) == 0) &&
        renameat(directory, DRAFT, directory, name) == 0)
        return true;

    int cause = errno;
    unlinkat(directory, DRAFT, 0);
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

static DIR *list_records(const struct store *store)
{
    int fd = openat(store->records, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? NULL : xcheck(fdopendir(fd));
}

/* The container that a file with this suffix speaks of, which the caller frees, or NULL. */
static char *container_of(const char *file, const char *suffix)
{
    const char *dot = strrchr(file, '.');

    return dot && strcmp(dot, suffix) == 0 ? xstrndup(file, (size_t)(dot - file)) : NULL;
}

static bool has_records(const struct store *store)
{
    DIR *listing = list_records(store);
    const struct dirent *entry;
    bool found = false;

    if (!listing)
        return true;
    while (!found && (entry = readdir(listing))) {
        AUTO_FREE char *container = container_of(entry->d_name, RECORD_SUFFIX);

        found = container != NULL;
    }
    closedir(listing);
    return found;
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

static struct error *load_identity(struct store *store, const struct config *config)
{
    const char *id, *instance, *backend;
    json_auto_t *identity = NULL;

    if (faccessat(store->directory, ID_FILE, F_OK, 0) < 0 && !has_records(store)) {
        store->id = new_id();
        return write_identity(store, config);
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
    if (strcmp(instance, config->instance) == 0 && strcmp(backend, config->backend) == 0)
        return NULL;
    if (!has_records(store))
        return write_identity(store, config);
    return error_new(ERROR_CONFLICT,
                     "the state directory %s holds the tasks of instance %s on the %s back end; "
                     "configure those, or name another directory with --state-dir",
                     store->path, instance, backend);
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
    if (mkdirat(store->directory, RECORDS, 0700) < 0 && errno != EEXIST)
        return store_error(store, "write to");
    store->records = openat(store->directory, RECORDS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return store->records < 0 ? store_error(store, "open") : NULL;
}

struct error *store_open(const struct config *config, struct store **opened)
{
    struct store *store = xmalloc(sizeof(*store));

    *store = (struct store){.path = xstrdup(config->state_dir), .directory = -1, .records = -1};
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

static void set_aside(struct store *store, const char *file, const char *container,
                      const struct error *error)
{
    AUTO_FREE char *aside = xasprintf("%s" DAMAGED_SUFFIX, container);

    /* One that a later release wrote, or that cannot be opened now, may be fine another time. */
    if (error->kind != ERROR_UNSUPPORTED && error->kind != ERROR_FILE_ERROR &&
        renameat(store->records, file, store->records, aside) == 0)
        file = aside;
    log_warning("the record %s/" RECORDS "/%s is set aside (%s); its container is kept until that "
                "file is removed",
                store->path, file, error->message);
}

static void load_file(struct store *store, const char *file, const struct store_visitor *visitor,
                      void *context)
{
    AUTO_FREE char *damaged = container_of(file, DAMAGED_SUFFIX);
    AUTO_FREE char *container = container_of(file, RECORD_SUFFIX);
    json_auto_t *record = NULL;
    struct container_info info = {0};
    struct lease lease = {0};

    if (damaged)
        visitor->unreadable(context, damaged);
    if (!container)
        return;

    AUTO_ERROR struct error *error = read_json(store->records, file, &record);
    if (!error)
        error = record_from_json(record, &lease, &info);
    if (!error && strcmp(info.name, container) != 0)
        error = error_new(ERROR_INTERNAL, "it names another container");
    if (error) {
        set_aside(store, file, container, error);
        visitor->unreadable(context, container);
    } else {
        visitor->record(context, &lease, &info);
    }
    lease_clear(&lease);
    container_info_clear(&info);
}

struct error *store_load(struct store *store, const struct store_visitor *visitor, void *context)
{
    DIR *listing = list_records(store);
    const struct dirent *entry;

    if (!listing)
        return store_error(store, "read");
    while (errno = 0, (entry = readdir(listing)))
        load_file(store, entry->d_name, visitor, context);

    /* A record that was passed over would make a stray of its container. */
    struct error *error = errno ? store_error(store, "read") : NULL;
    closedir(listing);
    return error;
}
