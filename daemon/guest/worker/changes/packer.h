/* Writes the notes and entries of an archive of changes to PID 1. Each failure leaves errno. */
#pragma once

#include "daemon/guest/ipc/work.h"
#include "daemon/guest/worker/archive/hard_links.h"
#include "daemon/guest/worker/changes/losses.h"

/* Its owner fills in the first two fields, and zeroes the rest. */
struct packer {
    struct work *work;
    uint64_t limit; /* on `sent` */

    struct buffer unsent;
    struct hard_links links;
    struct losses losses;
    uint64_t sent;
    uint64_t entries;
    uint64_t size;
    const char *cause; /* of a failure that errno does not explain */
};

/* Something in a folder. */
struct packed {
    int folder;
    const char *name;
    const char *path;
    const char *entry_name;
    const struct stat *status;
};

bool packer_add_note(struct packer *packer, struct bytes message);

/* It needs only `entry_name` and `status`. */
bool packer_add_folder(struct packer *packer, const struct packed *item);

/* A note of the names in `folder`, which is open for reading. */
bool packer_add_names(struct packer *packer, int folder, const char *path);

/* Takes anything but a folder. `file` is open for reading if it is a regular one. */
bool packer_add_file(struct packer *packer, const struct packed *item, int file);

bool packer_end(struct packer *packer);
void packer_clear(struct packer *packer);
