/*
 * Makes a change to some files all or nothing. The tools do check first, but a full disk, a folder
 * that cannot be written, or a kill can still stop them halfway.
 */
#pragma once

#include "daemon/methods/repo/git.h"

struct guard;

typedef void guard_next(struct sequence *sequence, void *state);

/* `files` has their names as keys, relative to the call's `path`. `state` is for the callbacks. */
struct guard *guard_new(const json_t *files, void *state);
void guard_free(struct guard *guard); /* accepts NULL */

/* Saves the files, and adds the steps that would put them all back. */
void guard_save(struct sequence *sequence, struct guard *guard, guard_next *next);

/* After a failure: leaves only the steps for files that did change, as others may be unwritable. */
void guard_narrow(struct sequence *sequence, struct guard *guard, guard_next *next);
