/* What the daemon and systemd say to each other. Without a service manager, none of it does harm.
 */
#pragma once

#include <event2/event.h>

#include "protocol/error.h"

struct manager;

/* Sets `*listener` to the socket that was passed in, which the caller then owns, or to -1. */
struct error *manager_take_socket(int *listener) MUST_USE;

/* Keeps the watchdog content and the status line current. `describe` returns a new string. */
struct manager *manager_new(struct event_base *base, char *(*describe)(void *context),
                            void *context);
void manager_free(struct manager *manager); /* accepts NULL */

void manager_ready(struct manager *manager);
void manager_reloading(void); /* until the next manager_ready() */
void manager_stopping(struct manager *manager);
