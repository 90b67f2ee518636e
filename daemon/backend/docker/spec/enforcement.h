/* Decides which limits to ask the engine for, and lists the rest as `unenforced`, with reasons. */
#pragma once

#include "daemon/backend/docker/api/engine_features.h"
#include "daemon/settings/settings.h"

struct enforcement {
    /* What to ask for; 0 is nothing. */
    double cpus;
    uint64_t memory;
    uint64_t pids;
    uint64_t disk; /* whether a quota then holds, only the guest can tell */

    double capped_cpus; /* the setting, whether or not it is asked for */
    json_t *unenforced; /* names of settings */
    json_t *warnings;   /* sentences */
};

/* Clear the result with enforcement_clear(). */
struct enforcement enforcement_plan(const struct settings *settings,
                                    const struct engine_features *features);
void enforcement_clear(struct enforcement *enforcement);

void enforcement_warn(struct enforcement *enforcement, const char *sentence);

/* Names `setting` as not enforced, once. */
void enforcement_give_up(struct enforcement *enforcement, const char *setting, const char *why);

/* Takes in one of the warnings with which the engine made the container. */
void enforcement_note_warning(struct enforcement *enforcement, const char *words);

/*
 * Returns true if the engine refused for want of a limit's cgroup, or of quotas. That limit is
 * then no longer asked for, so it is worth asking again.
 */
bool enforcement_note_refusal(struct enforcement *enforcement, const char *words);

/* If a start failed for want of a limit's cgroup, notes that and returns the setting. Else NULL. */
const char *enforcement_note_failed_start(struct missing_controllers *missing, const char *words);

void enforcement_drop_missing(struct enforcement *enforcement,
                              const struct missing_controllers *missing);
