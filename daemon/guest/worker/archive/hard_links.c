#include "daemon/guest/worker/archive/hard_links.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

#define MAX_SIZE ((size_t)16 << 20)

struct first_name {
    dev_t device;
    ino_t inode;
    char name[];
};

static int compare(const void *left, const void *right)
{
    const struct first_name *one = left, *other = right;

    if (one->inode != other->inode)
        return one->inode < other->inode ? -1 : 1;
    return (one->device > other->device) - (one->device < other->device);
}

const char *hard_links_find(const struct hard_links *links, const struct stat *file)
{
    const struct first_name key = {file->st_dev, file->st_ino};
    struct first_name **found = file->st_nlink > 1 ? tfind(&key, &links->tree, compare) : NULL;

    return found ? (*found)->name : NULL;
}

bool hard_links_add(struct hard_links *links, const struct stat *file, const char *name)
{
    size_t size = sizeof(struct first_name) + strlen(name) + 1;

    if (file->st_nlink < 2 || links->size + size > MAX_SIZE)
        return file->st_nlink < 2;

    struct first_name *first = xmalloc(size);
    *first = (struct first_name){file->st_dev, file->st_ino};
    memcpy(first->name, name, strlen(name) + 1);
    xcheck(tsearch(first, &links->tree, compare));
    links->size += size;
    return true;
}

void hard_links_clear(struct hard_links *links)
{
    tdestroy(links->tree, free);
    *links = (struct hard_links){0};
}
