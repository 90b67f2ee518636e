#include "daemon/guest/disk/storage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "protocol/memory.h"

#define FUSE_MAGIC 0x65735546
/* A quota is rounded up to whole blocks, and refuses a write some way before its last one. */
#define QUOTA_MARGIN ((uint64_t)256 << 10)
#define MASK_BITS 64

struct storage {
    struct storage_area *items;
    size_t count;
};

static struct statfs read_statfs(int fd)
{
    struct statfs status = {0};

    fstatfs(fd, &status);
    return status;
}

static uint64_t in_bytes(const struct statfs *status, uint64_t blocks)
{
    return blocks * (uint64_t)(status->f_frsize ? status->f_frsize : status->f_bsize);
}

/* An overlay has a device of its own, but gives the figures of the file system under it. */
static bool share_space(int one, int other)
{
    struct statfs a = read_statfs(one);
    struct statfs b = read_statfs(other);
    uint64_t gap = a.f_bfree > b.f_bfree ? a.f_bfree - b.f_bfree : b.f_bfree - a.f_bfree;

    return a.f_blocks == b.f_blocks && a.f_files == b.f_files && gap <= a.f_blocks / 1024;
}

static bool is_storage(const struct mount *mount)
{
    return mount->kind == MOUNT_DISK || mount->kind == MOUNT_MEMORY;
}

/* FUSE answers only when its server is free, and PID 1 must not wait for that. */
static int open_for_statfs(const struct mounts *mounts, int fd)
{
    const struct mount *mount;

    if (read_statfs(fd).f_type != FUSE_MAGIC)
        return fd;
    for (size_t i = 0; (mount = mounts_at(mounts, i)); i++) {
        AUTO_CLOSE int other =
            mount->kind == MOUNT_DISK ? open(mount->path, O_PATH | O_CLOEXEC) : -1;

        if (other >= 0 && read_statfs(other).f_type != FUSE_MAGIC && share_space(fd, other))
            return TAKE_FD(other);
    }
    return fd;
}

static void add(struct storage *storage, const struct mounts *mounts, const struct mount *mount)
{
    AUTO_CLOSE int fd = open(mount->path, O_PATH | O_CLOEXEC);
    struct stat status;

    /* One that is hidden under another, or out of the guest's reach, is out of commands' too. */
    if (fd < 0 || mounts_holding(mounts, fd) != mount || fstat(fd, &status) < 0)
        return;
    storage->items = xreallocarray(storage->items, storage->count + 1, sizeof(struct storage_area));
    storage->items[storage->count++] = (struct storage_area){
        .mount = mount,
        .fd = fd,
        .statfs_fd = open_for_statfs(mounts, fd),
        .is_root = mount->path[1] == '\0',
        .is_folder = S_ISDIR(status.st_mode),
    };
    fd = -1;
}

/* Quotas hold only as far as their sum is within the limit. */
static void decide(struct storage *storage, struct storage_area *area, uint64_t *unassigned)
{
    struct statfs status = read_statfs(area->statfs_fd);
    uint64_t size = in_bytes(&status, status.f_blocks);

    for (const struct storage_area *earlier = storage->items; earlier < area; earlier++) {
        if (earlier->mount->kind == MOUNT_DISK && earlier->watched &&
            share_space(earlier->statfs_fd, area->statfs_fd)) {
            area->watched = true;
            return;
        }
        /* Two quotas of one size look alike, so only a file is taken to be within another's. */
        if (earlier->mount->kind == MOUNT_DISK && !area->is_folder &&
            share_space(earlier->statfs_fd, area->statfs_fd))
            return;
    }
    area->is_first = true;
    area->watched = size == 0 || size > *unassigned;
    if (!area->watched)
        *unassigned -= size;
}

struct storage *storage_open(const struct mounts *mounts, uint64_t limit)
{
    struct storage *storage = xcalloc(1, sizeof(*storage));
    uint64_t unassigned = limit + QUOTA_MARGIN;
    const struct mount *mount;

    for (size_t i = 0; (mount = mounts_at(mounts, i)); i++)
        if (mount->writable && is_storage(mount) && (limit > 0 || mount->kind == MOUNT_MEMORY))
            add(storage, mounts, mount);
    for (size_t i = 0; i < storage->count; i++)
        if (storage->items[i].mount->kind == MOUNT_DISK)
            decide(storage, &storage->items[i], &unassigned);
    return storage;
}

const struct storage_area *storage_at(const struct storage *storage, size_t index)
{
    return index < storage->count ? &storage->items[index] : NULL;
}

const struct storage_area *storage_find_watched(const struct storage *storage, int mount_id)
{
    for (size_t i = 0; i < storage->count; i++)
        if (storage->items[i].watched && storage->items[i].mount->id == mount_id)
            return &storage->items[i];
    return NULL;
}

uint64_t storage_free_space(const struct storage *storage)
{
    uint64_t total = 0;

    for (size_t i = 0; i < storage->count; i++) {
        if (!storage->items[i].watched || !storage->items[i].is_first)
            continue;

        struct statfs status = read_statfs(storage->items[i].statfs_fd);
        total += in_bytes(&status, status.f_bfree);
    }
    return total;
}

uint64_t storage_quota_used(const struct storage *storage)
{
    uint64_t total = 0;

    for (size_t i = 0; i < storage->count; i++) {
        if (storage->items[i].watched || !storage->items[i].is_first)
            continue;

        struct statfs status = read_statfs(storage->items[i].statfs_fd);
        total += in_bytes(&status, status.f_blocks - status.f_bfree);
    }
    return total;
}

static bool is_full(const struct storage_area *area)
{
    struct statfs status = read_statfs(area->statfs_fd);
    uint64_t margin = area->mount->kind == MOUNT_DISK ? QUOTA_MARGIN : 0;

    return (status.f_blocks > 0 && in_bytes(&status, status.f_bavail) <= margin) ||
           (status.f_files > 0 && status.f_ffree == 0);
}

uint64_t storage_full(const struct storage *storage)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < storage->count; i++)
        if (!storage->items[i].watched && is_full(&storage->items[i]))
            mask |= UINT64_C(1) << i % MASK_BITS;
    return mask;
}
