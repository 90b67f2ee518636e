/*
 * The memory that a worker shares with PID 1. Any command can kill a worker at any moment, so what
 * PID 1 would then need is written here first, and where it matters by the kernel itself, within
 * the system call that makes it true.
 */
#pragma once

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

enum phase {
    PHASE_FRESH,     /* nothing is done yet: another worker could take the order */
    PHASE_BEGUN,     /* bytes have moved, but the order can be given up */
    PHASE_COMMITTED, /* a change is being made that must not be cut short */
    PHASE_LAUNCHED,  /* a command is running, or is about to */
    PHASE_CANCELLED,
};

#define SLATE_REMOVE (-1)

/* A draft that needs room on disk. */
struct claim {
    int mount;
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t replaced;   /* bytes that are freed when it takes an older file's place */
    int64_t replaced_at; /* when that one last changed */
};

struct slate {
    _Atomic int phase;

    pid_t command;    /* from clone(); 0 if it was never made */
    int start_error;  /* why its program could not be run */
    siginfo_t reaped; /* from waitid(): the last child, up to and including the command */
    uint64_t cpu;     /* microseconds */
    uint64_t memory;  /* bytes */

    struct claim claim; /* see REPORT_CLAIM */

    /* A file to cut back to `undo_size`, or to remove, if the worker dies. */
    atomic_bool must_undo;
    int64_t undo_size;
    char undo_path[PATH_MAX];
};

/* Maps the memory file `fd`. NULL, with errno, on failure. */
struct slate *slate_map(int fd);
void slate_unmap(struct slate *slate);
void slate_wipe(struct slate *slate);

/* Fails once the order is cancelled, committed or launched: only one side can win. */
bool slate_enter(struct slate *slate, enum phase phase);

bool slate_has_exit(const struct slate *slate);
void slate_add_usage(struct slate *slate, const struct rusage *usage);

void slate_set_undo(struct slate *slate, const char *path, int64_t size);
void slate_clear_undo(struct slate *slate);

/* waitid() for any child, with the usage that only the bare system call gives. */
int slate_wait(siginfo_t *child, int options, struct rusage *usage);
