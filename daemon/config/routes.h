/* The [route NAME] sections. No error here quotes a header or a URL, which may hold a secret. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/document.h"
#include "daemon/settings/host_pattern.h"

struct route {
    char *name;
    char *url; /* with a path, and no user, query or fragment */
    struct destination destination;
    char *variable;
    json_t *headers; /* lines, in which each `${NAME}` is still to be filled in */
    json_t *secrets; /* those names */
};

extern const struct value_kind routes_url;
extern const struct value_kind routes_header_list;

/* After the profiles and the policy, whose `routes` it checks. */
struct error *routes_build(const struct document *document, struct config *config) MUST_USE;
void routes_free(struct config *config);

/* NULL if there is none of that name. A reload frees it. */
const struct route *routes_find(const struct config *config, const char *name);

/* Whether one sandbox can have all these routes. */
struct error *routes_check(const struct config *config, const json_t *names) MUST_USE;

/* Makes a new list of the route's headers, filled in from `secrets`, a map. */
struct error *routes_fill_headers(const struct route *route, const json_t *secrets,
                                  json_t **headers) MUST_USE;
