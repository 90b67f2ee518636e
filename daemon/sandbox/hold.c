#include "daemon/sandbox/hold.h"

#include <stdlib.h>

struct hold {
    struct holds *holds; /* NULL once it has failed */
    struct hold_queue *queue;
    enum hold_kind kind;
    const struct hold_handler *handler;
    void *context;
    TAILQ_ENTRY(hold) entry;
};

static void move_to(struct hold *hold, struct hold_queue *queue)
{
    if (hold->queue)
        TAILQ_REMOVE(hold->queue, hold, entry);
    hold->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, hold, entry);
}

/* Handlers may drop any hold and add others, so a walk takes its holds from a queue of its own. */
static void move_all(struct hold_queue *from, struct hold_queue *to)
{
    while (!TAILQ_EMPTY(from))
        move_to(TAILQ_FIRST(from), to);
}

void hold_keep_turn(struct hold *hold, bool keeps)
{
    hold->holds->keeps_turn = keeps ? hold : NULL;
    if (!keeps)
        timer_wake(hold->holds->granting);
}

static void detach(struct hold *hold)
{
    if (hold->holds->keeps_turn == hold)
        hold_keep_turn(hold, false);

    struct holds *holds = TAKE(hold->holds);

    move_to(hold, NULL);
    holds->count_of[hold->kind]--;
    holds->dropped(holds->context, hold->kind);
}

void hold_drop(struct hold *hold)
{
    if (hold && hold->holds)
        detach(hold);
    free(hold);
}

void holds_init(struct holds *holds, struct timer *granting,
                void (*dropped)(void *context, enum hold_kind kind), void *context)
{
    *holds = (struct holds){.granting = granting, .dropped = dropped, .context = context};
    TAILQ_INIT(&holds->waiting);
    TAILQ_INIT(&holds->active);
}

struct hold *holds_add(struct holds *holds, enum hold_kind kind, const struct hold_handler *handler,
                       void *context)
{
    struct hold *hold = xmalloc(sizeof(*hold));

    *hold = (struct hold){.holds = holds, .kind = kind, .handler = handler, .context = context};
    holds->count_of[kind]++;
    move_to(hold, &holds->waiting);
    return hold;
}

static struct hold *find(const struct hold_queue *queue, unsigned kinds)
{
    struct hold *hold;

    TAILQ_FOREACH(hold, queue, entry)
        if (HOLDS(hold->kind) & kinds)
            break;
    return hold;
}

enum hold_kind holds_first(const struct hold_queue *queue, unsigned kinds)
{
    const struct hold *hold = find(queue, kinds);

    return hold ? hold->kind : HOLD_KINDS;
}

bool holds_grant_next(struct holds *holds, unsigned kinds, struct sandbox *sandbox)
{
    struct hold *hold = find(&holds->waiting, kinds);

    if (!hold || holds->keeps_turn)
        return false;
    move_to(hold, &holds->active);
    hold->handler->ready(hold->context, sandbox);
    return true;
}

static void fail_all(struct hold_queue *queue, const struct error *error,
                     const struct error *others)
{
    struct hold_queue failing = TAILQ_HEAD_INITIALIZER(failing);
    struct hold *hold;

    move_all(queue, &failing);
    while ((hold = TAILQ_FIRST(&failing))) {
        detach(hold);
        hold->handler->failed(hold->context, others && hold->kind != HOLD_CREATE ? others : error);
    }
}

void holds_fail_waiting(struct holds *holds, const struct error *error, const struct error *others)
{
    fail_all(&holds->waiting, error, others);
}

void holds_refuse(struct holds *holds, unsigned kinds, const struct error *error)
{
    struct hold_queue refused = TAILQ_HEAD_INITIALIZER(refused);

    for (struct hold *hold = TAILQ_FIRST(&holds->waiting), *next; hold; hold = next) {
        next = TAILQ_NEXT(hold, entry);
        if (HOLDS(hold->kind) & kinds)
            move_to(hold, &refused);
    }
    fail_all(&refused, error, NULL);
}

void holds_fail_active(struct holds *holds, const struct error *error)
{
    fail_all(&holds->active, error, NULL);
}

void holds_tell_ending(struct holds *holds)
{
    struct hold_queue untold = TAILQ_HEAD_INITIALIZER(untold);
    struct hold *hold;

    move_all(&holds->active, &untold);
    while ((hold = TAILQ_FIRST(&untold))) {
        move_to(hold, &holds->active);
        if (hold->handler->ending)
            hold->handler->ending(hold->context);
    }
}

void holds_tell_staged(struct holds *holds, struct sandbox *sandbox)
{
    struct hold *hold;

    TAILQ_FOREACH(hold, &holds->waiting, entry)
        if (hold->handler->staged)
            hold->handler->staged(hold->context, sandbox);
}

void holds_tell_progress(struct holds *holds, struct bytes text)
{
    struct hold *hold;

    TAILQ_FOREACH(hold, &holds->waiting, entry)
        if (hold->handler->progress)
            hold->handler->progress(hold->context, text);
}
