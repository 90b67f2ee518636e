/*
 * The temporary files that are left when a container dies. Each is in /tmp, or has a link of the
 * same name there, so that the next guest finds it without a search.
 */
#pragma once

#include "protocol/buffer.h"

/* Make and remove that link. Both keep errno, and do nothing for a path of another kind. */
void leftovers_track(const char *path);
void leftovers_forget(const char *path);

/*
 * Only before any call is served. Adds a FIELD_WARNING to `reply`, unless that is NULL, for each
 * call that was cut short. False if some could not be removed.
 */
bool leftovers_remove(struct buffer *reply);
