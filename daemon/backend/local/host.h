/* What sandboxes are to the host: whose they are, and the folders that hold them. */
#pragma once

#include <sys/types.h>

#include "protocol/error.h"

/*
 * The uid and gid of root's sandboxes. Even without capabilities, root would own the kernel's
 * settings and the devices. Debian and systemd give this number to nobody, and it fits in the
 * 65,536 ids of a container.
 */
#define HOST_SANDBOX_ID 65530

struct host_ids {
    uid_t uid;
    gid_t gid;
};

/* The daemon's own ids, unless it is root. */
struct host_ids host_sandbox_ids(void);

/* Makes a folder and its missing parents, which are private. Returns false with errno set. */
bool host_make_folder(const char *path);

/* "cannot ACTION PATH", with the reason in errno. */
struct error *host_error(const char *action, const char *path);
