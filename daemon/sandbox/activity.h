/* What a sandbox has done: the events that it adds to the history, and what it used in all. */
#pragma once

#include "daemon/container/channel.h"
#include "daemon/sandbox/spawned.h"

struct sandbox;

/* Adds an event about it. `type` is a constant. Takes `details`, its own fields, or NULL. */
void activity_emit(struct sandbox *sandbox, const char *type, json_t *details);

/*
 * Once it is ending: its `usage`, borrowed. What only its guest knows is filled in before it is
 * removed, so a reference that is kept until then has that too.
 */
json_t *activity_usage(const struct sandbox *sandbox);

/* The rest is for the files of this folder. */

/* Part of a sandbox. It starts as zeros. */
struct activity {
    bool is_known;     /* its owner has heard of it, so its end is an event too */
    bool is_adopted;   /* so its earlier commands were not counted */
    const char *cause; /* of its removal; NULL is "cleanup" */
    uint64_t commands;
    struct spawned spawned;
    json_t *usage;
    json_t *measured; /* its guest's last figures, with `carried` added; or NULL */
    json_t *carried;  /* those from before its last stop, which set the counters back; or NULL */
    struct stream *asking; /* its guest, for the last figures */
    struct timer *patience;
};

void activity_created(struct sandbox *sandbox);
void activity_adopted(struct sandbox *sandbox);
void activity_lost(struct sandbox *sandbox);

/* It is about to be parked, when its guest can say nothing. Waits as activity_ending() does. */
void activity_parking(struct sandbox *sandbox);
void activity_stopped(struct sandbox *sandbox);

/* It is bound to end. Asks its guest what it has used, and wakes it once `patience` is NULL. */
void activity_ending(struct sandbox *sandbox);

/* Its calls are over, and its container is about to go. */
void activity_removed(struct sandbox *sandbox);

void activity_clear(struct activity *activity);
