/*
 * A process's user, groups and capabilities. An identity is a message with UID, GID, GROUPS and
 * CAPABILITIES, and perhaps ELEVATED; equal identities are equal bytes.
 */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"

/*
 * Becomes `identity` for good, with its capabilities as the bounding set. As under Docker, only
 * root holds them. False, with errno, if anything more would be left.
 */
bool identity_assume(struct bytes identity);

/* The same for PID 1, which also stays out of its commands' reach as far as it can. */
bool identity_assume_shielded(struct bytes identity);
void identity_shield(void);

/*
 * With ELEVATED, a user other than root keeps those of root's capabilities that are about files.
 * These put them in and out of force, and tell which it is. Both keep errno.
 */
void identity_set_elevated(bool elevated);
bool identity_is_elevated(void);

/* What this process could do for commands that are given `capabilities`. */
bool identity_can_switch_user(uint64_t capabilities);
bool identity_can_kill_commands(uint64_t capabilities);
