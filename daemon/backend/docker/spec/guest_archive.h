/* Packs and checks tar archives, which is how the engine copies files such as the guest. */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"

/* Where a container has the guest's volume, and the guest in it. */
#define GUEST_ARCHIVE_FOLDER "/.sandboxd"
#define GUEST_ARCHIVE_NAME "guest"
#define GUEST_ARCHIVE_PATH GUEST_ARCHIVE_FOLDER "/" GUEST_ARCHIVE_NAME

/* The caller clears what these return. Each of `names`, up to a NULL, is a file of `content`,
 * or with a final slash, a folder. */
struct buffer guest_archive_pack_files(const char *const *names, struct bytes content);
struct buffer guest_archive_pack(struct bytes program);

/* Whether the archive's first file is `program`, whole and fit to run. */
bool guest_archive_holds(struct bytes tar, struct bytes program);
