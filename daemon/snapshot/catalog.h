/*
 * Every snapshot, by user and name. A pointer to one is good only until the loop next runs, or the
 * catalog changes.
 */
#pragma once

#include "daemon/sandbox/pool.h"
#include "daemon/state/snapshot_record.h"

struct snapshot_catalog;

/* Reads the records in the state directory. `pool` must outlive the catalog. */
struct error *snapshot_catalog_new(struct event_base *base, struct pool *pool,
                                   struct snapshot_catalog **made) MUST_USE;
void snapshot_catalog_free(struct snapshot_catalog *catalog); /* accepts NULL */

/* NULL if that user has none of that name. */
const struct snapshot *snapshot_catalog_find(const struct snapshot_catalog *catalog,
                                             const struct caller *owner, const char *name);

/* A new array of a user's snapshots as callers see them, sorted by name. */
json_t *snapshot_catalog_describe(const struct snapshot_catalog *catalog,
                                  const struct caller *owner);

void snapshot_catalog_each(const struct snapshot_catalog *catalog,
                           void (*visit)(void *context, const struct snapshot *snapshot),
                           void *context);

/* Its `size`, and that of any archive that has been extracted from its image since. */
uint64_t snapshot_catalog_size(const struct snapshot_catalog *catalog,
                               const struct snapshot *snapshot);

/* `capacity` if the user may not keep a snapshot of this name. */
struct error *snapshot_catalog_check_room(const struct snapshot_catalog *catalog,
                                          const struct caller *owner, const char *name) MUST_USE;

/*
 * Before an image is made or an archive named: they go however the daemon ends, unless kept.
 * End with snapshot_catalog_keep(), or else snapshot_catalog_abandon().
 */
struct error *snapshot_catalog_announce(struct snapshot_catalog *catalog, const char *key) MUST_USE;

/*
 * Starts a job that takes what `snapshot` holds. Once that is on the disk, it replaces any snapshot
 * of the same name. A job that fails or is cancelled abandons it.
 */
struct error *snapshot_catalog_keep(struct snapshot_catalog *catalog, struct snapshot *snapshot,
                                    job_done_fn *done, void *context, struct job **job) MUST_USE;

/* `may_come` says that the engine may not have finished with the image. */
void snapshot_catalog_abandon(struct snapshot_catalog *catalog, const char *key, bool may_come);

/* The name is free at once. The image and archive go when nothing rests on it any longer. */
struct error *snapshot_catalog_delete(struct snapshot_catalog *catalog,
                                      const struct snapshot *snapshot) MUST_USE;
