/*
 * The HTTP proxy behind `allow_hosts` and `routes`, for one attach to one guest.
 *
 * The guest only listens and passes bytes on. Every decision is made here, outside the sandbox.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/container/container.h"
#include "daemon/events/history.h"
#include "daemon/settings/host_pattern.h"
#include "daemon/state/lease.h"

/*
 * Asked of the guest, so that the address survives a revival in files that quote it. No well-known
 * server has this port, and it is below those that the kernel hands out.
 */
#define PROXY_PORT 23128

struct proxy;
struct proxy_pass;

/* For a call, which gets the proxy from sandbox_proxy(). */

/* Unless there is an `error`, `url` is the value for `http_proxy` and `https_proxy`. */
typedef void proxy_pass_fn(void *context, const struct error *error, const char *url);

/*
 * Lets the whole sandbox reach `destination` until the pass is freed, whatever `allow_hosts` says.
 * With `any_address` the host may be at a private one. host_pattern_read_destination() makes a
 * destination, which is copied.
 *
 * `ready` comes once, from the loop, and may free the pass. If the attach ends first it never
 * comes, and the call's hold fails instead.
 */
struct proxy_pass *proxy_pass_new(struct proxy *proxy, const struct destination *destination,
                                  bool any_address, proxy_pass_fn *ready, void *context);

/* Cuts the connections that only this pass allowed. It may outlive its proxy. Accepts NULL. */
void proxy_pass_free(struct proxy_pass *pass);

/* For the sandbox. */

/*
 * All is borrowed, and `lease` and `config` are read anew for each request. Free it as soon as the
 * container has no channel. `in_all` counts the connections of all the proxies.
 */
struct proxy *proxy_new(struct event_base *base, const struct container *container,
                        const struct lease *lease, const struct config *config,
                        struct history *history, size_t *in_all);
void proxy_free(struct proxy *proxy); /* accepts NULL */

/* How programs in the sandbox name a proxy on this port. The caller frees it. */
char *proxy_url(uint16_t port);

/* The guest is listening: take its clients from now on. */
void proxy_serve(struct proxy *proxy, uint16_t port);

/* Cuts the connections that are no longer allowed. Accepts NULL. */
void proxy_review(struct proxy *proxy);
