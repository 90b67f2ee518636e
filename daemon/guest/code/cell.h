/*
 * One OPERATION_RUN_CODE whose turn has come: it gives the code to an interpreter, and passes on
 * that one's output and records. It reads only the records' headers, to learn of the start and the
 * end. The daemon checks the rest.
 */
#pragma once

#include "daemon/guest/code/interpreter.h"

/* `request` is the daemon's, and `number` the cell's EXECUTION. Borrows the rest. */
struct cell *cell_start(struct guest *guest, struct stream *stream, struct interpreter *interpreter,
                        struct bytes request, uint64_t number);
void cell_free(struct cell *cell); /* accepts NULL */

/* Call it when the stream advances. True once the cell is over, and all of it is sent. */
bool cell_advance(struct cell *cell);

/* Interrupts the code, and kills the interpreter if that does not end it. */
void cell_cancel(struct cell *cell);

/* Ends the cell and lets go of its interpreter, which is about to be killed. */
void cell_abandon(struct cell *cell);

bool cell_has_begun(const struct cell *cell); /* the interpreter took the code */

/* Once it is over. */
void cell_put_result(const struct cell *cell, struct buffer *result);
