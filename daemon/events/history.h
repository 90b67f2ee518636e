/*
 * The latest events of all sandboxes, in memory, for `events` and the audit log to read.
 *
 * Adding one is cheap: it is put into words only when somebody reads it.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/state/lease.h"

/* Past either, the oldest are dropped. Only labels or commands that are huge reach the second. */
#define HISTORY_MAX_EVENTS 10000
#define HISTORY_MAX_BYTES ((size_t)64 << 20)

struct history;
struct history_watch;

/* Which events a reader wants. All is borrowed, and what is NULL is not looked at. */
struct history_filter {
    const struct caller *reader; /* must be set, unless it wants `all` */
    bool all;                    /* other callers' too */
    const char *task_id;
    const json_t *labels;
};

/* A place between two events. Zeros are the start. */
struct history_cursor {
    uint64_t passed;     /* how many are before it */
    uint64_t own_passed; /* and how many of those are the reader's */
    uint64_t dropped;    /* grows by those that were gone before the reader came to them */
};

struct history *history_new(struct event_base *base);
void history_free(struct history *history); /* accepts NULL; no watch may be left */

/* `type` is a constant. Takes `details`, an object of the type's own fields, or NULL. */
void history_add(struct history *history, const struct lease *lease, const char *type,
                 json_t *details);

/*
 * A new array of the wanted events after `cursor`, which it moves on. It stops at `limit` of them,
 * or with the one that takes it past about `size` bytes.
 */
json_t *history_read(struct history *history, const struct history_filter *filter,
                     struct history_cursor *cursor, size_t limit, size_t size);

/* How many have ever been added. */
uint64_t history_count(const struct history *history);

/* A cursor as clients know it: a new string. */
json_t *history_print_cursor(const struct history *history, const struct history_cursor *cursor);

/* False if `text` is no cursor. One of an earlier daemon is the start, with one event dropped. */
bool history_parse_cursor(const struct history *history, const char *text,
                          struct history_cursor *cursor);

/* Wakes `timer` after each event, until the watch is dropped. */
struct history_watch *history_watch(struct history *history, struct timer *timer);
void history_unwatch(struct history_watch *watch); /* accepts NULL */
