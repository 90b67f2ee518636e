/* The modes and times that folders get only once all that goes into them is there. */
#pragma once

#include "daemon/guest/worker/archive/link_guard.h"
#include "protocol/tar_format.h"

#define LAST_TOUCHES_MAX_SIZE ((size_t)16 << 20)

/* Adds the folder at the absolute `path`, if it needs any. False if the list is full. */
bool last_touches_add(struct buffer *touches, const char *path, const struct tar_entry *entry);

/* Returns the path of a folder that could not be given its own, lent, with errno; else NULL. */
const char *last_touches_apply(const struct buffer *touches, struct link_guard *guard);

/* Gives `name` in `folder` the entry's time, if it has one. Only an owner may: others leave it. */
bool last_touches_set_time(int folder, const char *name, int flags, const struct tar_entry *entry);
