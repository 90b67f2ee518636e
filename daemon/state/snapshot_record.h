/* One snapshot, and its stored form, which every later release must read. */
#pragma once

#include "daemon/policy/caller.h"
#include "daemon/settings/settings.h"

#define SNAPSHOT_VERSION 1

struct snapshot {
    char *key; /* what the back end and the state directory know it by */
    const struct caller *owner;
    char *name;
    char *task_id;       /* that it was taken of; NULL if the record does not say */
    uint64_t generation; /* higher than that of any that it has replaced */
    char *profile;
    const struct settings *settings; /* `env` is empty; `image` is its own, if there are images */
    char *workdir;                   /* as it was in force; NULL if the record does not say */
    uint64_t size;
    bool has_archive; /* which every start needs; else its image has it all */
    json_t *excluded;
    json_t *warnings; /* of what its archive lacks, or NULL */
    double created_at;
};

/* Frees what a snapshot holds, and leaves it empty. */
void snapshot_clear(struct snapshot *snapshot);

/* A key that no other snapshot has. The caller frees it. */
char *snapshot_new_key(void);

/* New settings: `base`, with `image` as the one source, which is neither pulled nor built. */
struct error *snapshot_settings(const struct settings *base, const char *image,
                                const struct settings **result) MUST_USE;

/* A new object: the snapshot as callers see it. */
json_t *snapshot_describe(const struct snapshot *snapshot);

/* A new object for a lease's `snapshot`: all that a start needs, even once the record is gone. */
json_t *snapshot_to_start(const struct snapshot *snapshot);

/* A new object. */
json_t *snapshot_to_record(const struct snapshot *snapshot);

/* Fills in `snapshot`, or leaves it as it is. A record of a later version is `unsupported`. */
struct error *snapshot_from_record(const char *key, json_t *record, struct snapshot *snapshot)
    MUST_USE;
