/* Accepts connections, and rests while there is no descriptor for one. */
#pragma once

#include <event2/event.h>

struct listener;

/* Takes `fd`, a listening socket. `accepted` takes each new one, which does not block. */
struct listener *listener_new(struct event_base *base, int fd,
                              void (*accepted)(void *owner, int fd), void *owner);
void listener_free(struct listener *listener);
