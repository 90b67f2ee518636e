/* Ids for sandboxes, snapshots and contexts. They fit in a host's name. Each is a new string. */
#pragma once

#include <jansson.h>

json_t *new_id(void);

/* The same id whenever `caller` gives the same `text`. */
json_t *new_id_from(const char *caller, const char *text);
