/*
 * The user's terminal, while a command in a sandbox has one of its own. The state is the process's,
 * because signal handlers must reach it.
 */
#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>

/* Of the first standard stream that is a terminal with a size; else 24 by 80. */
struct winsize terminal_size(void);

/*
 * Starts to watch for changes, and with `raw` has terminal_update() put standard input in raw mode.
 * Any signal that ends or stops the program then restores it first, and has its former effect: so
 * set other handlers before this. Call it once. Returns an exit status.
 */
int terminal_open(bool raw);

/* Readable when terminal_update() has work, such as a new size. -1 unless the terminal is open. */
int terminal_fd(void);

/*
 * Enters raw mode where that is due: at the start, and after a stop. In the background it stops the
 * program, as any use of a terminal does. Returns an exit status.
 */
int terminal_update(void);

/* Gives the terminal its settings back for good. It is safe at any time, and keeps errno. */
void terminal_restore(void);
