/*
 * Keeps an archive from leaving its folder through a symbolic link that it made. Links that were
 * there before are the sandbox's own, and may lead anywhere. Each failure leaves errno.
 */
#pragma once

#include "protocol/buffer.h"

struct link_guard {
    const char *root;   /* absolute, through no link, with no slash at its end: empty for `/` */
    struct buffer made; /* the inode of each link */
    bool has_refused;
};

/* Notes that the archive has made `name`, which may be a link. */
bool link_guard_note(struct link_guard *guard, int folder, const char *name);

/* Whether the absolute `path` may be followed to its end, which need not exist. If not, EPERM. */
bool link_guard_admits(struct link_guard *guard, const char *path);
