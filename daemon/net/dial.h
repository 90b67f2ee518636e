/* Connects to the first of some addresses that answers. */
#pragma once

#include "daemon/net/resolver.h"

struct dial;

/* Takes `fd`, which does not block. If that is -1, `failure` is the errno of the last address. */
typedef void dial_done_fn(void *context, int fd, int failure);

/*
 * Copies `addresses`, of which there is at least one. The last is waited for until the dial is
 * freed, which its owner does in `done`, or to cancel it.
 */
struct dial *dial_start(struct event_base *base, const struct addresses *addresses, uint16_t port,
                        dial_done_fn *done, void *context);
void dial_free(struct dial *dial); /* accepts NULL */
