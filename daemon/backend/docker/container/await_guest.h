/*
 * Waits for a running container's guest to connect to its socket. If it does not, it is asked over
 * an attach whether it will: one that cannot connect says why, and that attach is then the link.
 */
#pragma once

#include "daemon/backend/docker/api/inspect.h"

/* Without an error or a link, the container is no longer running, and is in `state`. */
typedef void await_guest_fn(void *context, const struct error *error, enum inspect_state state,
                            struct backend_link link);

/* Takes `listener`, from direct_sockets_listen(). */
struct job *await_guest(struct docker *docker, const char *name, int listener, await_guest_fn *done,
                        void *context);
