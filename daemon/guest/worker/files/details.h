/* The DETAILS of a file: its owners' names, its extended attributes, and where a link leads. */
#pragma once

#include <sys/stat.h>

#include "protocol/buffer.h"

/* Starts as zeros. Files in one folder mostly share their owners, so it remembers the last. */
struct details {
    uid_t uid;
    gid_t gid;
    char *owner;
    char *group;
};

#define AUTO_DETAILS __attribute__((cleanup(details_clear)))

void details_put(struct details *details, const char *path, const struct stat *status,
                 struct buffer *message);
void details_clear(struct details *details);

/* Gives a file the ATTRIBUTEs of `request`, in place of those that it has. Fails with errno. */
bool details_set_attributes(const char *path, struct bytes request);
