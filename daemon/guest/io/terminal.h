/* A pseudo-terminal for a command, which takes the place of its pipes. */
#pragma once

#include <sys/types.h>

#include "daemon/guest/base/loop.h"
#include "daemon/guest/ipc/worker_request.h"

struct terminal;

bool terminal_is_wanted(struct bytes request);

/*
 * Opens one of the size that `request` asks for, and puts a default for TERM in `worker_request`.
 * NULL, with `failure` set, if there is none to be had.
 */
struct terminal *terminal_new(struct loop *loop, struct bytes request,
                              struct worker_request *worker_request, struct buffer *failure);

/* It is hung up only when the ends from terminal_connect() are closed too. Accepts NULL. */
void terminal_free(struct terminal *terminal);

/* As pipe_open_input() and pipe_open_output(): the caller owns both ends, even on failure. */
bool terminal_connect(const struct terminal *terminal, int *guest_end, int *far_end);

/* Gives the terminal in the request, if there is one, to the user that it runs as. */
void terminal_hand_over(const struct worker_request *worker_request);

void terminal_resize(struct terminal *terminal, uint16_t rows, uint16_t columns);

/*
 * As write(), for some `data`, but no line is cut short. EBUSY means that the program must read
 * first, of which no event tells.
 */
ssize_t terminal_type(struct terminal *terminal, struct bytes data);

/* From now on, whoever reads all that was typed gets the EOF character. */
void terminal_end_input(struct terminal *terminal);
