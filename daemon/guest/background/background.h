/*
 * One background process. It belongs to the guest: a stream only ever waits on it, and when that is
 * cancelled or cut off, the process goes on. Once it has ended it keeps its output and its result.
 */
#pragma once

#include "daemon/guest/background/output_buffer.h"
#include "daemon/guest/operation/operation.h"

#define BACKGROUND_OUTPUTS 2

/* The files of this folder may read it. */
struct background {
    struct guest *guest;
    struct list link; /* in the table, until it is freed or its spawn is given up */
    char *name;
    char *command; /* to show */
    loop_fn *ended;

    /* Until the spawn has its answer. */
    struct stream *spawner;
    struct buffer request;
    struct buffer input;
    bool given_up;

    struct run *run;
    struct timer deadline;
    uint64_t timeout; /* or 0 */
    uint64_t grace;

    struct terminal *terminal;
    struct stdin_queue *stdin_queue;
    struct output_buffer *outputs[BACKGROUND_OUTPUTS]; /* the second is NULL if they are merged */
    struct list watchers;
    struct buffer result; /* as that of an exec; empty while it runs */
};

/* Its stream is woken when the process ends, and if it is `live`, when it writes. */
struct watcher {
    struct stream *stream;
    bool live;
    struct list link;
};

/*
 * Adds a process to `table`, and answers `stream` once its program is running, or with the reason
 * why it is not. One that is refused frees itself. Either way `ended` gets the guest afterwards.
 */
void background_spawn(struct guest *guest, struct list *table, struct stream *stream,
                      struct buffer *request, loop_fn *ended);

bool background_has_ended(const struct background *process);

/* Only for one that has ended, and has no watchers. */
void background_free(struct background *process);
