/* Which settings this back end can honour. */
#pragma once

#include "daemon/base/blocking_job.h"
#include "daemon/settings/settings.h"

/* Refuses the settings that would mislead if they were passed over. */
struct error *settings_check_supported(const struct settings *settings) MUST_USE;

/*
 * Checks that the sources of `mounts` exist. The result is an array of warnings. There is no job,
 * but NULL, if none of them is a path.
 */
struct job *settings_check_sources(struct blocking_pool *pool, const struct settings *settings,
                                   blocking_job_done_fn *done, void *context);

/* Adds to two arrays the names of the settings that are passed over, and sentences about them. */
void settings_check_unenforced(const struct settings *settings, json_t *unenforced,
                               json_t *warnings);
