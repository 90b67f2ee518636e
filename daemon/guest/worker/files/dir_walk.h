/*
 * A walk through a tree, with each folder's names in bytewise order. It follows no link, and needs
 * neither stack nor descriptors in proportion to the depth. Each failure leaves errno.
 *
 * The walk is in a folder, and at one of its names, or before the first.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define AUTO_TREE_WALK __attribute__((cleanup(tree_walk_free_at)))

enum tree_step {
    TREE_NAME,   /* it is at the folder's next name */
    TREE_LEFT,   /* the folder had no more: it is back at that folder's own name */
    TREE_END,    /* the top folder had no more */
    TREE_FAILED, /* ESTALE if a folder was moved from under it */
};

/* Takes `top`, a folder that is open for reading. `expected` steps are likely to be enough. */
struct tree_walk *tree_walk_new(int top, size_t expected);
void tree_walk_free_at(struct tree_walk **variable);

enum tree_step tree_walk_step(struct tree_walk *walk);

/* Goes to `name`, whether it exists or not, in a folder where no step has been taken. */
void tree_walk_seek(struct tree_walk *walk, const char *name);

/* Goes into the folder that it is at. Anything else, a link too, is ENOTDIR. */
bool tree_walk_enter(struct tree_walk *walk);

/* Where it is. These are lent until it moves. The path is relative to the top. */
int tree_walk_folder(const struct tree_walk *walk);
const char *tree_walk_name(const struct tree_walk *walk);
const char *tree_walk_path(const struct tree_walk *walk);

/* The same path below `top`, for a failure. The caller frees it. It keeps errno. */
char *tree_walk_locate(const struct tree_walk *walk, const char *top);
