/* What the daemon and systemd say to each other. Without a service manager, none of it does harm.
 */
#pragma once

#include <event2/event.h>

#include "protocol/error.h"

struct service_manager;

/* Sets `*listener` to the socket that was passed in, which the caller then owns, or to -1. */
struct error *service_manager_take_socket(int *listener) MUST_USE;

/* Keeps the watchdog content and the status line current. `describe` returns a new string. */
struct service_manager *service_manager_new(struct event_base *base,
                                            char *(*describe)(void *context), void *context);
void service_manager_free(struct service_manager *service_manager); /* accepts NULL */

void service_manager_ready(struct service_manager *service_manager);
void service_manager_reloading(void); /* until the next service_manager_ready() */
void service_manager_stopping(struct service_manager *service_manager);
