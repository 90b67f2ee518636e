/* Where the engine listens. */
#pragma once

#include <stdbool.h>

#include "daemon/net/http.h"

/* Its strings are its own, until endpoint_clear(). */
struct endpoint {
    char *address;      /* as people write it; NULL until a search has found a socket */
    char *socket_path;  /* NULL for TCP */
    char *authority;    /* the host and port of its URLs */
    json_t *candidates; /* the paths that a search tries, in order */
};

/* From `unix://PATH` or `tcp://HOST[:PORT]`. */
struct error *endpoint_parse(const char *address, struct endpoint *endpoint) MUST_USE;

/* From `configured`, else DOCKER_HOST, else the usual sockets. It opens nothing. */
struct error *endpoint_choose(const char *configured, struct endpoint *endpoint) MUST_USE;

/*
 * Checks, without blocking, that something listens on the endpoint's socket. The first candidate
 * that is found stays for good, since the sandboxes are on that engine.
 */
struct error *endpoint_find(struct endpoint *endpoint) MUST_USE;

/* The `engine_unavailable` for an exchange that failed for `reason`. */
struct error *endpoint_unavailable(const struct endpoint *endpoint, const char *reason);

/* A new HTTP client for an endpoint that has been found. */
struct http *endpoint_http(const struct endpoint *endpoint, struct event_base *base);

/* The error that a reply, or the lack of one, stands for; NULL for a success. */
struct error *endpoint_check_reply(const struct endpoint *endpoint, const struct http_reply *reply);

/* A socket that does not block and is connected or connecting, or -1 with errno. */
int endpoint_connect(const struct endpoint *endpoint, const char *numeric_host, int port);

void endpoint_clear(struct endpoint *endpoint);
