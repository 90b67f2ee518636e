/* The pipes between PID 1 and a job's processes. */
#pragma once

#include "daemon/guest/loop.h"

/* Only the guest's end is non-blocking. False, with errno, if there is none to be had. */
bool pipe_open_input(int *guest_end, int *far_end);
bool pipe_open_output(int *guest_end, int *far_end);

/*
 * Takes the guest's end of an output pipe, and throws away what comes through it until its last
 * writer is gone, so that a process in the background meets neither SIGPIPE nor a full pipe.
 */
void pipe_discard(struct loop *loop, int guest_end);
