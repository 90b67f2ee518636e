/*
 * Tells a guest what its task needs, each time that it is attached to: it recalls the values of
 * `env` that only the guest knows, has it listen for the proxy's clients, gives it the variables,
 * and starts the image's own command.
 */
#pragma once

#include "daemon/base/blocking_job.h"
#include "daemon/config/config.h"
#include "daemon/container/container.h"

#define GUEST_SETUP_ENTRYPOINT "entrypoint" /* the process's name */

struct guest_setup;

/* `settings` has every value that could be recalled. `warning` may be NULL. */
typedef void guest_setup_done_fn(void *context, const struct settings *settings,
                                 const char *warning);

/* Free it when `done` has run, or as soon as the container is no longer ready. It takes
 * `unproxied`, the hosts that programs reach without the proxy. */
struct guest_setup *guest_setup_start(struct event_base *base, const struct container *container,
                                      const struct settings *settings, json_t *unproxied,
                                      bool may_spawn, const struct config *config,
                                      struct blocking_pool *reads, guest_setup_done_fn *done,
                                      void *context);

/* Where the guest listens for the proxy's clients, or 0. */
uint16_t guest_setup_proxy_port(const struct guest_setup *setup);

void guest_setup_free(struct guest_setup *setup); /* accepts NULL */
