/* The names in each group, which programs must reach directly and not through the proxy. */
#pragma once

#include "daemon/sandbox/sandbox.h"

/* Both do nothing for a sandbox with no group. The others learn its names for their next command.
 */
void group_names_add(struct sandbox *sandbox);
void group_names_remove(struct sandbox *sandbox);

/* A new list for `no_proxy`: its own name, and its group's names and addresses. */
json_t *group_names_unproxied(const struct sandbox *sandbox);
