/* Ctrl-C, SIGTERM and SIGHUP, for commands that have something to undo before they exit. */
#pragma once

#include <stdbool.h>

/*
 * From now on these signals are recorded, and a second Ctrl-C ends the program. Once one has come,
 * no system call blocks for more than a second before it fails with EINTR.
 */
void interrupt_catch(void);

bool interrupt_received(void);
