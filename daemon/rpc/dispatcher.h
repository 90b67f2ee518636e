/* Parses a line, and starts its calls in order, one at a time, so that the connection can pause. */
#pragma once

#include "daemon/rpc/call_list.h"
#include "daemon/rpc/payload.h"

struct dispatcher;

/* All is borrowed, and outlives the dispatcher. */
struct dispatcher *dispatcher_new(const struct method_table *methods, struct call_list *calls,
                                  struct outbox *outbox, struct quota *quota,
                                  uint64_t max_request_size);
void dispatcher_free(struct dispatcher *dispatcher);

/* Only when it is not busy. It borrows `line` for as long as it then is. */
void dispatcher_load(struct dispatcher *dispatcher, struct bytes line);

/* Answers a line that cannot be loaded with `error`, which it takes. */
void dispatcher_refuse(struct dispatcher *dispatcher, struct error *error);

bool dispatcher_is_busy(const struct dispatcher *dispatcher);

/* The raw bytes behind the loaded line, or NULL. None may be missing at the next step. */
struct payload *dispatcher_payload(const struct dispatcher *dispatcher);

/* It has refused a line that an unknown count of raw bytes may follow: load no other. */
bool dispatcher_is_lost(const struct dispatcher *dispatcher);

/* Starts or refuses the line's next request. False if that must wait: see call_list_start(). */
bool dispatcher_step(struct dispatcher *dispatcher);
