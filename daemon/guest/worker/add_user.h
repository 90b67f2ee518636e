/* Gives the sandbox the account of protocol/added_user.h. */
#pragma once

#include "daemon/guest/worker/files/passwd.h"

struct mounts;

/*
 * Describes it in `user`, which is empty, and writes its entries, or a warning in `reply` if it
 * cannot. False, with nothing done, if the sandbox has that user or no id is free.
 */
bool add_user(struct user *user, const struct mounts *mounts, struct buffer *reply);
