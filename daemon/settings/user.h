/* A sandbox's user: `USER[:GROUP]`, each a name or a number. */
#pragma once

#include "daemon/settings/value.h"

extern const struct value_kind user_kind;

/* These take the canonical form. */

bool user_is_root(const char *user);

/* Whether it gives both uid and gid as numbers, and so means the same in every image. */
bool user_is_numeric(const char *user);
