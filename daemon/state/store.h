/*
 * The state directory, which one daemon holds at a time:
 *
 *     id                            what marks its containers as its own
 *     sandboxes/NAME.json           the record of the task in the container NAME
 *     sandboxes/NAME.json.previous  what that held before, until the change is on the disk
 *     sandboxes/RANDOM.reserved     room for a record
 *     sandboxes/RANDOM.unfinished   a batch whose records do not count yet
 *     sandboxes/NAME.damaged        a record that could not be read; its container is kept
 *     snapshots/KEY.json            the record of a snapshot
 *     snapshots/KEY.tar             its archive, if it has one
 *     snapshots/RANDOM.partial      an archive that is being written
 *     snapshots/KEY.unwanted        an image that is not finished, or is still to be removed
 *     snapshots/KEY.damaged         a record that could not be read; its image is kept
 *     persistent/FILES.json         whose persistent files go by the name FILES
 *     keys/ID.json                  a key, with the hash of its secret
 *     images.json                   the images that the back end has pulled or built
 *
 * Each change survives the daemon at once, and reaches the disk soon after.
 */
#pragma once

#include <event2/event.h>

#include "daemon/base/job.h"
#include "daemon/config/config.h"
#include "daemon/state/files_record.h"
#include "daemon/state/key_record.h"
#include "daemon/state/sandbox_record.h"
#include "daemon/state/snapshot_record.h"

struct store;

/* Makes the directory if it is missing, and locks it. */
struct error *store_open(struct event_base *base, const struct config *config,
                         struct store **opened) MUST_USE;
void store_free(struct store *store); /* accepts NULL */

/* Whether store_open() would accept what the directory holds. It locks and changes nothing. */
struct error *store_check(const struct config *config) MUST_USE;

const char *store_id(const struct store *store);

/* Calls back once every change until now is on the disk. Cancel it before store_free(). */
struct job *store_sync(struct store *store, job_done_fn *done, void *context);

/* Sets room aside for a lease's record, so that a full disk shows while nothing is lost yet. */
struct error *store_reserve(struct store *store, const struct lease *lease, char **room) MUST_USE;
void store_release(struct store *store, char *room); /* frees it, used or not; accepts NULL */

/* All or nothing, however the daemon ends. `room` may be NULL. */
struct error *store_save(struct store *store, const struct lease *lease,
                         const struct container_info *info, const char *room) MUST_USE;
void store_forget(struct store *store, const char *container);

/*
 * For sandboxes that exist all together or not at all. Until the batch has ended, the next daemon
 * takes each record whose lease names it as `unfinished`.
 */
struct error *store_begin_batch(struct store *store, char **batch) MUST_USE;
void store_end_batch(struct store *store, char *batch); /* frees it; accepts NULL */

struct store_visitor {
    /* May take what `lease` and `info` hold. */
    void (*record)(void *context, struct lease *lease, struct container_info *info);
    /* A container whose record is there, but of no use. */
    void (*unreadable)(void *context, const char *container);
    /* As `record`, but it must forget that. */
    void (*unfinished)(void *context, struct lease *lease, struct container_info *info);
};

struct error *store_load(struct store *store, const struct store_visitor *visitor, void *context)
    MUST_USE;

/*
 * A snapshot's key is unwanted once announced and drafted, wanted once confirmed, and unwanted once
 * retired. Sync a draft before it is confirmed.
 */

struct error *store_announce_snapshot(struct store *store, const char *key) MUST_USE;
struct error *store_draft_snapshot(struct store *store, const struct snapshot *snapshot) MUST_USE;
struct error *store_confirm_snapshot(struct store *store, const char *key) MUST_USE;
struct error *store_retire_snapshot(struct store *store, const char *key) MUST_USE;

/* The caller frees these. The second is a new path, which the next start removes. */
char *store_archive_path(const struct store *store, const char *key);
char *store_partial_path(const struct store *store);

/* Makes a partial file, which must have been synced, the archive of an announced or kept key. */
struct error *store_name_archive(struct store *store, const char *partial, const char *key)
    MUST_USE;

/* For an unwanted one whose image and archive are gone. */
void store_forget_snapshot(struct store *store, const char *key);

struct store_snapshot_visitor {
    void (*record)(void *context, struct snapshot *snapshot); /* may take what it holds */
    void (*unwanted)(void *context, const char *key);
};

struct error *store_load_snapshots(struct store *store,
                                   const struct store_snapshot_visitor *visitor, void *context)
    MUST_USE;

struct error *store_save_files(struct store *store, const struct files_record *files) MUST_USE;
void store_forget_files(struct store *store, const char *name);

/* `visit` may take what `files` holds. A record that is of no use is logged, and passed over. */
struct error *store_load_files(struct store *store,
                               void (*visit)(void *context, struct files_record *files),
                               void *context) MUST_USE;

struct error *store_save_key(struct store *store, const struct access_key *key) MUST_USE;
void store_forget_key(struct store *store, const char *id);

/* A new array, whose keys the caller clears. A record of no use is logged, and passed over. */
struct error *store_load_keys(struct store *store, struct access_key **keys, size_t *count)
    MUST_USE;

/* An object that only the back end reads. One that is missing or of no use is loaded as empty. */
struct error *store_save_images(struct store *store, const json_t *images) MUST_USE;
json_t *store_load_images(struct store *store);
