#include "daemon/state/store.h"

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
#include "daemon/state/engine_note.h"
#include "daemon/state/json_file.h"
#include "daemon/state/syncer.h"

#define ID_FILE "id"
#define ID_LENGTH 12
#define RECORDS "sandboxes"
#define SNAPSHOTS "snapshots"
#define PERSISTENT "persistent"
#define KEYS "keys"
#define IMAGES "images"
#define IMAGES_VERSION 1
#define RECORD_SUFFIX ".json"
#define UNWANTED_SUFFIX ".unwanted"
#define ARCHIVE_SUFFIX ".tar"
#define PARTIAL_SUFFIX ".partial"
#define DAMAGED_SUFFIX ".damaged"
#define PREVIOUS_SUFFIX ".previous"
#define RESERVED_SUFFIX ".reserved"
#define UNFINISHED_SUFFIX ".unfinished"
#define TEMPORARY_FILE "draft"
/* What a record may hold beside its settings. */
#define RESERVED_MARGIN 4096

struct store {
    char *path;
    char *id;
    int directory; /* holds the lock */
    int records;
    int snapshots;
    struct syncer *syncer;
};

static struct error *store_error(const struct store *store, const char *doing)
{
    return error_new(ERROR_INTERNAL, "cannot %s the state directory %s: %s", doing, store->path,
                     strerror(errno));
}

/* Files. A rename survives the daemon's death at once, and a power cut when it has been synced. */

static bool write_json(int folder, const char *name, const json_t *value)
{
    return json_file_write(folder, TEMPORARY_FILE, value, 0) &&
           renameat(folder, TEMPORARY_FILE, folder, name) == 0;
}

/* A power cut can leave a renamed file empty, so the one that it replaces stays until the sync. */
static struct error *save_record(struct store *store, const char *folder, const char *stem,
                                 const json_t *record, const char *draft)
{
    AUTO_FREE char *name = xasprintf("%s" RECORD_SUFFIX, stem);
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_FREE char *previous = xasprintf("%s" PREVIOUS_SUFFIX, path);

    if (!json_file_write(store->directory, draft, record, 0))
        return store_error(store, "write to");
    if (linkat(store->directory, path, store->directory, previous, 0) < 0 && errno != ENOENT &&
        errno != EEXIST)
        log_debug("cannot keep %s/%s: %s", store->path, previous, strerror(errno));
    syncer_add(store->syncer, folder, name);
    if (renameat(store->directory, draft, store->directory, path) < 0)
        return store_error(store, "write to");
    return NULL;
}

static void on_synced(void *context, const char *path)
{
    const struct store *store = context;
    AUTO_FREE char *previous = xasprintf("%s" PREVIOUS_SUFFIX, path);

    unlinkat(store->directory, previous, 0);
}

/* It is synced too, since the daemon that wrote it may have ended before that. */
static struct error *read_record(struct store *store, const char *folder, const char *file,
                                 json_t **record)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    AUTO_FREE char *previous = xasprintf("%s" PREVIOUS_SUFFIX, path);
    AUTO_ERROR struct error *error = json_file_read(store->directory, path, record);

    if (error && error->kind == ERROR_FILE_ERROR)
        return TAKE(error);
    syncer_add(store->syncer, folder, file);
    if (!error || renameat(store->directory, previous, store->directory, path) < 0)
        return TAKE(error);
    log_warning("the last change to %s/%s did not reach the disk, and is undone", store->path,
                path);
    return json_file_read(store->directory, path, record);
}

static void remove_file(struct store *store, const char *folder, const char *stem,
                        const char *suffix)
{
    AUTO_FREE char *name = xasprintf("%s%s", stem, suffix);
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

    on_synced(store, path);
    if (unlinkat(store->directory, path, 0) == 0)
        syncer_add(store->syncer, folder, name);
    else if (errno != ENOENT)
        log_warning("cannot remove %s/%s: %s", store->path, path, strerror(errno));
}

struct job *store_sync(struct store *store, job_done_fn *done, void *context)
{
    return syncer_wait(store->syncer, done, context);
}

/* One that is set aside counts: its container is kept, and goes by the same identity. */
static bool holds_records(int folder)
{
    if (folder < 0)
        return false;

    json_auto_t *files = json_file_list(folder);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *file = json_string_value(json_array_get(files, i));
        AUTO_FREE char *whole = json_file_stem(file, RECORD_SUFFIX);
        AUTO_FREE char *damaged = json_file_stem(file, DAMAGED_SUFFIX);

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

    AUTO_FREE char *draft = xasprintf("%s/" TEMPORARY_FILE, store->path);

    /* Containers are named after it, so it is on the disk before there are any. */
    if (!json_file_write(store->directory, TEMPORARY_FILE, identity, 0) ||
        (errno = syncer_sync_now(draft)) ||
        renameat(store->directory, TEMPORARY_FILE, store->directory, ID_FILE) < 0 ||
        (errno = syncer_sync_now(store->path)))
        return store_error(store, "write to");
    return NULL;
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

    AUTO_ERROR struct error *error = json_file_read(store->directory, ID_FILE, &identity);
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
    bool outdated = false, is_new = faccessat(store->directory, ID_FILE, F_OK, 0) < 0;
    struct error *error = read_identity(store, config, &outdated);

    if (error || !outdated || (error = write_identity(store, config)))
        return error;
    /* The note tells a new directory from one of the first release. */
    return is_new ? engine_note_write(store->path, NULL) : NULL;
}

/* Opening. */

static bool make_directory(const char *path, mode_t mode)
{
    AUTO_FREE char *parent = xasprintf("%s/..", path);

    if (mkdir(path, mode) < 0)
        return errno == EEXIST;
    /* A parent that the daemon may not read cannot be synced, and is no reason to refuse. */
    syncer_sync_now(parent);
    return true;
}

static bool make_directories(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);

    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        make_directory(copy, 0755);
        *slash = '/';
    }
    return make_directory(path, 0700);
}

static struct error *open_folder(const struct store *store, const char *name, int *folder)
{
    AUTO_FREE char *path = xasprintf("%s/%s", store->path, name);

    if (!make_directory(path, 0700))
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

struct error *store_open(struct event_base *base, const struct config *config,
                         struct store **opened)
{
    struct store *store = store_new(config);
    struct error *error = open_directories(store);

    store->syncer = syncer_new(base, store->path, on_synced, store);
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
    syncer_free(store->syncer);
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

struct error *store_reserve(struct store *store, const struct lease *lease, char **room)
{
    AUTO_FREE char *id = new_id();
    AUTO_FREE char *path = xasprintf(RECORDS "/%s" RESERVED_SUFFIX, id);
    json_auto_t *settings = settings_to_json(lease->settings);
    size_t size = json_dumpb(settings, NULL, 0, JSON_COMPACT) + RESERVED_MARGIN;

    if (!json_file_write(store->directory, path, settings, size))
        return store_error(store, "write to");
    *room = TAKE(path);
    return NULL;
}

void store_release(struct store *store, char *room)
{
    if (room)
        unlinkat(store->directory, room, 0);
    free(room);
}

struct error *store_save(struct store *store, const struct lease *lease,
                         const struct container_info *info, const char *room)
{
    json_auto_t *record = xcheck(record_to_json(lease, info));

    return save_record(store, RECORDS, info->name, record,
                       room ? room : RECORDS "/" TEMPORARY_FILE);
}

void store_forget(struct store *store, const char *container)
{
    remove_file(store, RECORDS, container, RECORD_SUFFIX);
}

struct error *store_begin_batch(struct store *store, char **batch)
{
    AUTO_FREE char *id = new_id();
    AUTO_FREE char *file = xasprintf("%s" UNFINISHED_SUFFIX, id);

    if (mknodat(store->records, file, S_IFREG | 0600, 0) < 0)
        return store_error(store, "write to");
    *batch = TAKE(id);
    return NULL;
}

void store_end_batch(struct store *store, char *batch)
{
    if (batch)
        remove_file(store, RECORDS, batch, UNFINISHED_SUFFIX);
    free(batch);
}

static bool is_unfinished(const struct store *store, const char *batch)
{
    AUTO_FREE char *file = batch ? xasprintf("%s" UNFINISHED_SUFFIX, batch) : NULL;

    return file && faccessat(store->records, file, F_OK, 0) == 0;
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
    AUTO_FREE char *damaged = json_file_stem(file, DAMAGED_SUFFIX);
    AUTO_FREE char *reserved = json_file_stem(file, RESERVED_SUFFIX);
    AUTO_FREE char *container = json_file_stem(file, RECORD_SUFFIX);
    json_auto_t *record = NULL;
    struct container_info info = {0};
    struct lease lease = {0};

    if (reserved)
        unlinkat(store->records, file, 0);
    if (damaged) {
        report_aside(store, file, "it was damaged");
        visitor->unreadable(context, damaged);
    }
    if (!container)
        return;

    AUTO_ERROR struct error *error = read_record(store, RECORDS, file, &record);
    if (!error)
        error = record_from_json(record, &lease, &info);
    if (!error && strcmp(info.name, container) != 0)
        error = error_new(ERROR_INTERNAL, "it names another container");
    if (error) {
        AUTO_FREE char *aside = set_aside(store->records, container, error);

        report_aside(store, aside, error->message);
        visitor->unreadable(context, container);
    } else if (is_unfinished(store, lease.batch)) {
        visitor->unfinished(context, &lease, &info);
    } else {
        visitor->record(context, &lease, &info);
    }
    lease_clear(&lease);
    container_info_clear(&info);
}

struct error *store_load(struct store *store, const struct store_visitor *visitor, void *context)
{
    json_auto_t *files = json_file_list(store->records);

    if (!files)
        return store_error(store, "read");
    for (size_t i = 0; i < json_array_size(files); i++)
        load_file(store, json_string_value(json_array_get(files, i)), visitor, context);
    for (size_t i = 0; i < json_array_size(files); i++)
        store_end_batch(
            store, json_file_stem(json_string_value(json_array_get(files, i)), UNFINISHED_SUFFIX));
    return NULL;
}

/* Snapshots. A key has one file at any time, and only a rename changes what that means. */

static struct error *write_unwanted(struct store *store, const char *key, const json_t *content)
{
    AUTO_FREE char *name = xasprintf("%s" UNWANTED_SUFFIX, key);

    if (!write_json(store->snapshots, name, content))
        return store_error(store, "write to");
    syncer_add(store->syncer, SNAPSHOTS, name);
    return NULL;
}

static struct error *change_suffix(struct store *store, const char *key, const char *from,
                                   const char *to)
{
    AUTO_FREE char *before = xasprintf("%s%s", key, from);
    AUTO_FREE char *after = xasprintf("%s%s", key, to);

    if (renameat(store->snapshots, before, store->snapshots, after) < 0)
        return store_error(store, "write to");
    syncer_add(store->syncer, SNAPSHOTS, after);
    return NULL;
}

struct error *store_announce_snapshot(struct store *store, const char *key)
{
    json_auto_t *nothing = xcheck(json_object());

    return write_unwanted(store, key, nothing);
}

struct error *store_draft_snapshot(struct store *store, const struct snapshot *snapshot)
{
    json_auto_t *record = snapshot_to_record(snapshot);

    return write_unwanted(store, snapshot->key, record);
}

struct error *store_confirm_snapshot(struct store *store, const char *key)
{
    return change_suffix(store, key, UNWANTED_SUFFIX, RECORD_SUFFIX);
}

struct error *store_retire_snapshot(struct store *store, const char *key)
{
    return change_suffix(store, key, RECORD_SUFFIX, UNWANTED_SUFFIX);
}

void store_forget_snapshot(struct store *store, const char *key)
{
    remove_file(store, SNAPSHOTS, key, UNWANTED_SUFFIX);
}

char *store_archive_path(const struct store *store, const char *key)
{
    return xasprintf("%s/" SNAPSHOTS "/%s" ARCHIVE_SUFFIX, store->path, key);
}

char *store_partial_path(const struct store *store)
{
    AUTO_FREE char *id = new_id();

    return xasprintf("%s/" SNAPSHOTS "/%s" PARTIAL_SUFFIX, store->path, id);
}

struct error *store_name_archive(struct store *store, const char *partial, const char *key)
{
    AUTO_FREE char *after = xasprintf("%s" ARCHIVE_SUFFIX, key);

    if (renameat(AT_FDCWD, partial, store->snapshots, after) < 0)
        return store_error(store, "write to");
    syncer_add(store->syncer, SNAPSHOTS, after);
    return NULL;
}

/* An archive is nobody's if its record was damaged and then removed, or lost in a power cut. */
static bool is_leftover(const struct store *store, const char *file)
{
    static const char *const suffixes[] = {RECORD_SUFFIX, UNWANTED_SUFFIX, DAMAGED_SUFFIX};
    AUTO_FREE char *partial = json_file_stem(file, PARTIAL_SUFFIX);
    AUTO_FREE char *key = json_file_stem(file, ARCHIVE_SUFFIX);

    for (size_t i = 0; key && i < COUNT_OF(suffixes); i++) {
        AUTO_FREE char *name = xasprintf("%s%s", key, suffixes[i]);

        if (faccessat(store->snapshots, name, F_OK, 0) == 0 || errno != ENOENT)
            return false;
    }
    return partial || key;
}

static void load_snapshot_file(struct store *store, const char *file,
                               const struct store_snapshot_visitor *visitor, void *context)
{
    AUTO_FREE char *unwanted = json_file_stem(file, UNWANTED_SUFFIX);
    AUTO_FREE char *key = json_file_stem(file, RECORD_SUFFIX);
    json_auto_t *record = NULL;
    struct snapshot snapshot = {0};

    if (is_leftover(store, file))
        unlinkat(store->snapshots, file, 0);
    if (unwanted && *unwanted)
        visitor->unwanted(context, unwanted);
    if (!key)
        return;

    AUTO_ERROR struct error *error = read_record(store, SNAPSHOTS, file, &record);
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
    json_auto_t *files = json_file_list(store->snapshots);

    if (!files)
        return store_error(store, "read");
    for (size_t i = 0; i < json_array_size(files); i++)
        load_snapshot_file(store, json_string_value(json_array_get(files, i)), visitor, context);
    return NULL;
}

/* Persistent files and keys. A folder comes with its first record, so a full disk stops no upgrade.
 */

static struct error *save_in_late_folder(struct store *store, const char *folder, const char *stem,
                                         const json_t *record)
{
    AUTO_FREE char *draft = xasprintf("%s/" TEMPORARY_FILE, folder);

    if (mkdirat(store->directory, folder, 0700) == 0)
        syncer_add(store->syncer, ".", folder);
    else if (errno != EEXIST)
        return store_error(store, "write to");
    return save_record(store, folder, stem, record, draft);
}

/* `*names` stays NULL if the folder has not come yet. */
static struct error *list_late_folder(const struct store *store, const char *name, json_t **names)
{
    AUTO_CLOSE int folder = openat(store->directory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    *names = folder < 0 ? NULL : json_file_list(folder);
    return *names || errno == ENOENT ? NULL : store_error(store, "read");
}

struct error *store_save_files(struct store *store, const struct files_record *files)
{
    json_auto_t *record = files_record_to_json(files);

    return save_in_late_folder(store, PERSISTENT, files->name, record);
}

void store_forget_files(struct store *store, const char *name)
{
    remove_file(store, PERSISTENT, name, RECORD_SUFFIX);
}

static bool load_files_record(struct store *store, const char *file, struct files_record *files)
{
    AUTO_FREE char *name = json_file_stem(file, RECORD_SUFFIX);
    json_auto_t *record = NULL;

    if (!name)
        return false;

    AUTO_ERROR struct error *error = read_record(store, PERSISTENT, file, &record);
    if (!error && !(error = files_record_from_json(record, files)) &&
        strcmp(files->name, name) != 0)
        error = error_new(ERROR_INTERNAL, "it names another task");
    if (error)
        log_warning("the record %s/" PERSISTENT "/%s is of no use (%s); its files are kept",
                    store->path, file, error->message);
    return !error;
}

struct error *store_load_files(struct store *store,
                               void (*visit)(void *context, struct files_record *files),
                               void *context)
{
    json_auto_t *names = NULL;
    struct error *error = list_late_folder(store, PERSISTENT, &names);

    for (size_t i = 0; i < json_array_size(names); i++) {
        struct files_record files = {0};

        if (load_files_record(store, json_string_value(json_array_get(names, i)), &files))
            visit(context, &files);
        files_record_clear(&files);
    }
    return error;
}

struct error *store_save_key(struct store *store, const struct access_key *key)
{
    json_auto_t *record = key_record_to_json(key);

    return save_in_late_folder(store, KEYS, key->id, record);
}

void store_forget_key(struct store *store, const char *id)
{
    remove_file(store, KEYS, id, RECORD_SUFFIX);
}

static bool load_key(struct store *store, const char *file, struct access_key *key)
{
    AUTO_FREE char *id = json_file_stem(file, RECORD_SUFFIX);
    json_auto_t *record = NULL;

    if (!id)
        return false;

    AUTO_ERROR struct error *error = read_record(store, KEYS, file, &record);
    if (!error && !(error = key_record_from_json(record, key)) && strcmp(key->id, id) != 0)
        error = error_new(ERROR_INTERNAL, "it names another key");
    if (!error)
        return true;
    log_warning("the record %s/" KEYS "/%s is of no use (%s); its key is refused", store->path,
                file, error->message);
    access_key_clear(key);
    return false;
}

struct error *store_load_keys(struct store *store, struct access_key **keys, size_t *count)
{
    json_auto_t *names = NULL;
    struct error *error = list_late_folder(store, KEYS, &names);

    *keys = xcalloc(json_array_size(names) + 1, sizeof(**keys));
    *count = 0;
    for (size_t i = 0; i < json_array_size(names); i++)
        *count += load_key(store, json_string_value(json_array_get(names, i)), *keys + *count);
    return error;
}

/* Images. */

struct error *store_save_images(struct store *store, const json_t *images)
{
    json_auto_t *record = xcheck(json_pack("{si sO}", "version", IMAGES_VERSION, "images", images));

    return save_record(store, ".", IMAGES, record, TEMPORARY_FILE);
}

json_t *store_load_images(struct store *store)
{
    json_auto_t *record = NULL;

    if (faccessat(store->directory, IMAGES RECORD_SUFFIX, F_OK, 0) < 0)
        return xcheck(json_object());

    AUTO_ERROR struct error *error = read_record(store, ".", IMAGES RECORD_SUFFIX, &record);
    json_t *images = json_object_get(record, "images");

    if (json_is_object(images) &&
        json_integer_value(json_object_get(record, "version")) == IMAGES_VERSION)
        return json_incref(images);
    log_warning("the record %s/" IMAGES RECORD_SUFFIX " is of no use (%s); its images are kept",
                store->path, error ? error->message : "it has another form");
    return xcheck(json_object());
}
