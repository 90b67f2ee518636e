/* The files with several names that an archive already holds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* It starts as zeros. */
struct hard_links {
    void *tree;
    size_t size;
};

/* The name that the file was first added by, lent until the table is cleared; or NULL. */
const char *hard_links_find(const struct hard_links *links, const struct stat *file);

/* False once the table is full, so that a further name is packed as a copy. */
bool hard_links_add(struct hard_links *links, const struct stat *file, const char *name);

void hard_links_clear(struct hard_links *links);
