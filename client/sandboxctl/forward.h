/* A port on this machine's loopback that reaches one in a sandbox, through `connect`. */
#pragma once

#include "client/sandboxctl/command.h"

/* Listens on `*port`, or sets it to a free one if it is 0. Returns an exit status. */
int forward_listen(uint16_t *port, int *listener);

/* Serves until a signal ends the program. `params` are those of `connect`. */
int forward_serve(struct invocation *invocation, int listener, const json_t *params);
