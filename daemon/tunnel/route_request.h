/* A route's URL in a sandbox, and what a hostile request to it becomes. Results are the caller's.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Routes share the port of the sandbox's proxy. */
char *route_request_base(uint16_t port, const char *name);

/*
 * The route that `target` names, or NULL. `*rest` is what follows the name. A client that takes the
 * port for its proxy sends the whole URL, which is understood too.
 */
char *route_request_name(const char *target, uint16_t port, const char **rest);

/* `rest` below `url`. NULL if any server might take it for a path that is not. */
char *route_request_url(const char *url, const char *rest);

/* The lines of `own`, after those of `sent` that a sandbox may choose and that they do not name. */
json_t *route_request_headers(const json_t *sent, const json_t *own);
