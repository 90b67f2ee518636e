/* A gateway's address. */
#pragma once

#include "client/lib/libraries.h"

#pragma GCC visibility push(hidden)

/* What is printed with "%.*s". */
struct sandboxd_span {
    int size;
    const char *text;
};

struct sandboxd_url {
    const char *text; /* borrowed; it holds no secret, so errors may quote it */
    bool is_secure;
    char host[256];
    char port[sizeof("65535")];
    struct sandboxd_span authority;
    struct sandboxd_span prefix; /* of the path, before /rpc */
};

/* Whether it starts with a scheme, even one that cannot be used. If not, it is a socket's path. */
bool sandboxd_url_is(const char *text);

struct sandboxd_error *sandboxd_url_parse(const struct sandboxd_libraries *libraries,
                                          const char *text, struct sandboxd_url *url);

#pragma GCC visibility pop
