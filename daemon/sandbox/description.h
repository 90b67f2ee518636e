/* A sandbox as callers see it. */
#pragma once

#include "daemon/sandbox/sandbox.h"

/* A new object. */
json_t *description_of(const struct sandbox *sandbox);

/* The same, as `create` answers. */
json_t *description_of_created(const struct sandbox *sandbox, struct sandbox_origin origin);

/* "starting", "ready", "paused", "stopped" or "lost". */
const char *description_state(const struct sandbox *sandbox);

/*
 * The name of a setting in `layer` that is neither as it was asked for, nor as it is in force, or
 * NULL. It is borrowed from the table of settings.
 */
const char *description_conflict(const struct sandbox *sandbox, const json_t *layer);

/* Makes null what this sandbox's kernel cannot measure. */
void description_drop_guesses(const struct sandbox *sandbox, json_t *usage);

/* A new object: the `usage` of `inspect`, from the guest's result for OPERATION_USAGE. */
json_t *description_usage(const struct sandbox *sandbox, struct bytes result);
