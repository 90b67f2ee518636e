/* The state of PID 1, and the type of the handlers that serve the daemon's requests. */
#pragma once

#include "daemon/guest/disk/disk.h"
#include "daemon/guest/io/stream.h"
#include "daemon/guest/operation/account.h"
#include "daemon/guest/process/freezer.h"

/* Each has a process, and one of the few inotify instances that the host gives a user. */
#define GUEST_MAX_WATCHES 32

struct guest {
    struct loop *loop;
    struct cgroup *cgroup;
    struct worker_pool *pool;
    struct accounts *accounts;
    struct disk *disk;
    struct freezer *freezer;
    uint64_t started;                /* as loop_now() */
    uint64_t origin;                 /* see FIELD_ORIGIN; 0 until the first SETUP */
    struct process_table *processes; /* NULL until the first is used */
    struct sessions *sessions;       /* likewise */
    struct tunnels *tunnels;         /* likewise */
    struct pause *pause;             /* likewise */
    struct contexts *contexts;       /* likewise */
    struct mounts *mounts;           /* NULL until the first SETUP */
    struct buffer variables;         /* a message: the sandbox's `env` */
    struct buffer defaults;          /* a message: the DEFAULTs that came with it */
    struct list kept_watches;
    size_t watches;         /* how many are in flight, or kept */
    size_t tail_budget;     /* see output.h */
    size_t leftover_budget; /* likewise, for the output of what commands left running */
};

/* Owns `stream` until it finishes it, and may take the memory of `request`. */
typedef void operation_fn(struct guest *guest, struct stream *stream, struct buffer *request);
