/*
 * Default variables in a session, which are lent to one command at a time. The state lists what
 * was lent, as NAME=word with spaces between, so that it can be told from what the session has set
 * itself. A bare NAME in that list is a default that the session has unset.
 */
#pragma once

#include "daemon/guest/worker/exec/declaration.h"

/* `list` is the state's. */
struct loans *loans_new(const char *list);
void loans_free(struct loans *loans);

/* To be called for each of the state's declarations. True if it is just as it was lent. */
bool loans_take_back(struct loans *loans, const struct declaration *declaration);

/* Then, the defaults for `request`, as from defaults_find(). The caller frees the new `*list`. */
const char **loans_renew(struct loans *loans, struct bytes request, char **list);

/* The list for a new session, whose shell has all the defaults. The caller frees it. */
char *loans_list_first(struct bytes request);
