/*
 * One background process. It belongs to the guest: a stream only ever waits on it, and when that is
 * cancelled or cut off, the process goes on. Once it has ended it keeps its output and its result.
 */
#pragma once

#include "daemon/guest/background/output_buffer.h"
#include "daemon/guest/operation/operation.h"
#include "daemon/guest/process/leftover.h"

#define BACKGROUND_OUTPUTS 2

/* The files of this folder may read it. */
struct background {
    struct guest *guest;
    struct list link; /* in the table, until it is freed or its spawn is given up */
    char *name;
    char *command;      /* to show */
    char *tag;          /* or NULL */
    pid_t pid;          /* or 0 */
    struct buffer note; /* the daemon's, until it has heard of the end */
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

    /* If it was not spawned, it stands for what a command left running, and has no `run`. */
    bool is_adopted;
    struct leftover *leftover; /* until it has ended */
    struct cgroup_hits hits;
    struct disk_user disk;

    struct terminal *terminal;
    struct stdin_queue *stdin_queue;
    struct output_buffer *outputs[BACKGROUND_OUTPUTS]; /* the second is NULL if they are merged */
    uint64_t streamed[BACKGROUND_OUTPUTS];             /* how far any live follower has got */
    bool is_lossless;
    bool awaits_follower; /* and so keeps all its output, until that timer fires */
    struct timer first_follow;
    struct list watchers;
    struct buffer result; /* as that of an exec; empty while it runs */
};

/* Its stream is woken when the process ends, and if it is `live`, when it writes. */
struct watcher {
    struct stream *stream;
    bool live;
    bool sets_pace; /* a lossless process keeps its output from `offsets` on */
    uint64_t offsets[BACKGROUND_OUTPUTS];
    struct list link;
};

/*
 * Adds a process to `table`, and answers `stream` once its program is running, or with the reason
 * why it is not. One that is refused frees itself. Either way `ended` gets the guest afterwards.
 */
void background_spawn(struct guest *guest, struct list *table, struct stream *stream,
                      struct buffer *request, loop_fn *ended);

/* Adds a process with a new name to `table`. Takes `leftover` and the BACKGROUND_OUTPUTS pipes. */
struct background *background_adopt(struct guest *guest, struct list *table,
                                    struct leftover *leftover, const struct pipe_end *pipes);

/* Sends `signal` to all its processes, if it has any. */
void background_signal(struct background *process, int signal);

/* For when a watcher that sets the pace has come, moved on or gone. */
void background_keep_pace(struct background *process);

bool background_has_ended(const struct background *process);

/* Only for one that has ended, and has no watchers. */
void background_free(struct background *process);
