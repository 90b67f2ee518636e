/* Parses a line, and starts its calls in order, one at a time, so that the connection can pause. */
#pragma once

#include "daemon/rpc/call_list.h"

struct dispatcher;

/* All is borrowed, and outlives the dispatcher. */
struct dispatcher *dispatcher_new(const struct method_table *methods, struct call_list *calls,
                                  struct outbox *outbox, struct quota *quota);
void dispatcher_free(struct dispatcher *dispatcher);

/* Only when it is not busy. It borrows `line` for as long as it then is. */
void dispatcher_load(struct dispatcher *dispatcher, struct bytes line);

/* Answers a line that cannot be loaded with `error`, which it takes. */
void dispatcher_refuse(struct dispatcher *dispatcher, struct error *error);

bool dispatcher_is_busy(const struct dispatcher *dispatcher);

/* Starts or refuses the line's next request. False if that must wait: see call_list_start(). */
bool dispatcher_step(struct dispatcher *dispatcher);
