/*
 * A hold is a call's reference to a sandbox: it waits until that is ready, and hears when it ends.
 *
 * The call owns its hold, and may drop it at any time. A hold may outlive its sandbox: it has then
 * been told `failed`, and points nowhere.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/base/timer.h"
#include "protocol/buffer.h"
#include "protocol/error.h"

struct hold;
struct sandbox;

enum hold_kind {
    HOLD_CREATE,     /* a sandbox that is being made is given up when it has none of these left */
    HOLD_USE,        /* keeps the sandbox from being idle, and resumes a parked one */
    HOLD_CONNECTION, /* the same, but parking does not wait for it: it fails */
    HOLD_LOOK,  /* is ready while the sandbox is parked too, which then has no use of its channel */
    HOLD_WATCH, /* the same, but parking does not wait for it: it fails */
    HOLD_PAUSE, /* these two park the sandbox, and are ready once it is */
    HOLD_STOP,
    HOLD_KINDS,
};

/* Sets of kinds. */
#define HOLDS(kind) (1U << (kind))
#define HOLDS_USING (HOLDS(HOLD_CREATE) | HOLDS(HOLD_USE) | HOLDS(HOLD_CONNECTION))
#define HOLDS_PARKING (HOLDS(HOLD_PAUSE) | HOLDS(HOLD_STOP))

/* All come from the loop, and may drop the hold. */
struct hold_handler {
    /* The sandbox and its channel can be used, until `failed` or the drop. */
    void (*ready)(void *context, struct sandbox *sandbox);
    /* Before or after `ready`. Nothing follows it. */
    void (*failed)(void *context, const struct error *error);
    /* Optional, after `ready`: the sandbox is about to be removed, so finish now. */
    void (*ending)(void *context);
    /* Optional, before `ready`: the log of a pull or a build. This one must not drop the hold. */
    void (*progress)(void *context, struct bytes text);
    /* Optional, before `ready`: see sandbox_stage(). This one must not drop the hold either. */
    void (*staged)(void *context, struct sandbox *sandbox);
};

void hold_drop(struct hold *hold); /* accepts NULL */

/* After `ready`: keeps later holds waiting, so that a call that must pause is not overtaken. */
void hold_keep_turn(struct hold *hold, bool keeps);

/* The rest is for the sandbox. */

TAILQ_HEAD(hold_queue, hold);

struct holds {
    struct hold_queue waiting;
    struct hold_queue active;
    size_t count_of[HOLD_KINDS];
    void (*dropped)(void *context, enum hold_kind kind);
    void *context;
    struct hold *keeps_turn;
    struct timer *granting; /* woken when that lets go */
};

void holds_init(struct holds *holds, struct timer *granting,
                void (*dropped)(void *context, enum hold_kind kind), void *context);
struct hold *holds_add(struct holds *holds, enum hold_kind kind, const struct hold_handler *handler,
                       void *context);

/* The kind of the oldest in `queue` among `kinds`, or HOLD_KINDS if there is none. */
enum hold_kind holds_first(const struct hold_queue *queue, unsigned kinds);

/* Tells the one of `kinds` that has waited longest that the sandbox is ready. False if none does.
 */
bool holds_grant_next(struct holds *holds, unsigned kinds, struct sandbox *sandbox);

/* Holds that are added meanwhile stay. `others`, if set, is for all but creates. */
void holds_fail_waiting(struct holds *holds, const struct error *error, const struct error *others);
void holds_refuse(struct holds *holds, unsigned kinds, const struct error *error);
void holds_fail_active(struct holds *holds, const struct error *error);

void holds_tell_ending(struct holds *holds);
void holds_tell_staged(struct holds *holds, struct sandbox *sandbox);
void holds_tell_progress(struct holds *holds, struct bytes text);
