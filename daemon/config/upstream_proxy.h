/* The host's own proxy: `upstream_proxy`, and the hosts of `no_proxy`, which do without it. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/settings/host_pattern.h"

/* No error quotes the URL, which may hold a password. */
extern const struct value_kind upstream_proxy_url;
extern const struct value_kind upstream_proxy_exceptions;

/* A new list of the items in the environment's `no_proxy`, or else its `NO_PROXY`. */
json_t *upstream_proxy_usual_exceptions(void);

/* The URL of the proxy that leads there, or NULL. It is never to be shown. */
const char *upstream_proxy_for(const struct config *config, const struct destination *destination);
