/*
 * A walk through a directory tree, with each folder's names in bytewise order. It follows no link,
 * and needs neither stack nor descriptors in proportion to the depth. Each failure leaves errno.
 *
 * The walk is in a folder, and at one of its names, or before the first.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define AUTO_DIR_WALK __attribute__((cleanup(dir_walk_free_at)))

enum dir_step {
    DIR_NAME,   /* it is at the folder's next name */
    DIR_LEFT,   /* the folder had no more: it is back at that folder's own name */
    DIR_END,    /* the top folder had no more */
    DIR_FAILED, /* ESTALE if a folder was moved from under it */
};

/* Takes `top`, a folder that is open for reading. `expected` steps are likely to be enough. */
struct dir_walk *dir_walk_new(int top, size_t expected);
void dir_walk_free_at(struct dir_walk **variable);

enum dir_step dir_walk_step(struct dir_walk *walk);

/* Goes to `name`, whether it exists or not, in a folder where no step has been taken. */
void dir_walk_seek(struct dir_walk *walk, const char *name);

/* Goes into the folder that it is at. Anything else, a link too, is ENOTDIR. */
bool dir_walk_enter(struct dir_walk *walk);

/* Where it is. These are lent until it moves. The path is relative to the top. */
int dir_walk_folder(const struct dir_walk *walk);
const char *dir_walk_name(const struct dir_walk *walk);
const char *dir_walk_path(const struct dir_walk *walk);

/* The same path below `top`, for a failure. The caller frees it. It keeps errno. */
char *dir_walk_locate(const struct dir_walk *walk, const char *top);
