/* The pipes between PID 1 and a command or a worker. */
#pragma once

#include "daemon/guest/io/terminal.h"

/*
 * Only the guest's end is non-blocking. With a `terminal`, the ends are its two sides. False, with
 * errno, if there is none to be had.
 */
bool pipe_open_input(const struct terminal *terminal, int *guest_end, int *far_end);
bool pipe_open_output(const struct terminal *terminal, int *guest_end, int *far_end);

/*
 * Widens the pipe if `size` bytes, after `earlier` ones, show that it carries bulk. Its ends then
 * wake each other less often. Other pipes stay small: a user's pipes on a host share a quota.
 */
void pipe_widen_for_bulk(int guest_end, uint64_t earlier, size_t size);

/* The guest's end of an output pipe, on its way to another reader. */
struct pipe_end {
    int fd; /* or -1 */
    bool is_terminal;
};

/*
 * How much to read from the guest's end, unless a read fails first, to have all that was written
 * so far.
 */
size_t pipe_pending(int guest_end, bool is_terminal);

/*
 * Takes the guest's end of an output pipe, and throws away what comes through it until its last
 * writer is gone, so that a process in the background meets neither SIGPIPE nor a full pipe.
 * Accepts -1.
 */
void pipe_discard(struct loop *loop, int guest_end);

/* Throws away some of what is in it now. False once it has ended. */
bool pipe_discard_some(int fd);
