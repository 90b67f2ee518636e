/*
 * Makes an archive's entries below a folder. A name that is taken is treated as write_file and
 * make_dir treat it, and a link replaces anything but a folder with something in it.
 */
#pragma once

#include "daemon/guest/worker/archive/archive_input.h"
#include "daemon/guest/worker/archive/link_guard.h"
#include "daemon/guest/worker/files/disk_reservation.h"

/* Its owner fills in the first four fields, sets `folder` to -1, and zeroes the rest. */
struct unpacking {
    struct work *work;
    struct archive_input input;
    struct link_guard guard;
    struct disk_reservation reservation;

    /* The last entry's folder, which the next is likely to share. */
    int folder;
    char *folder_path;
    bool folder_is_new;
    char *new_tree; /* a folder that this call made, and so holds only what the archive does */
};

/* Makes the entry at the absolute `path`, and takes its content. Fails with errno. */
bool unpack_entry(struct unpacking *unpacking, const struct tar_entry *entry, const char *path);

/* Gives a folder its mode, but leaves its owner the right to fill it. Fails with errno. */
bool unpack_open_up_folder(int at, const char *name, mode_t mode);

/* The absolute path for a name in the archive, for the caller to free; or NULL, with errno. */
char *unpack_locate(struct unpacking *unpacking, const char *name);

void unpack_clear(struct unpacking *unpacking);
