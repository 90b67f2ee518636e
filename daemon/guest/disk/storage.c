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

struct places {
    struct place *items;
    size_t count;
};

static struct statfs read_gauge(int fd)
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
    struct statfs a = read_gauge(one);
    struct statfs b = read_gauge(other);
    uint64_t gap = a.f_bfree > b.f_bfree ? a.f_bfree - b.f_bfree : b.f_bfree - a.f_bfree;

    return a.f_blocks == b.f_blocks && a.f_files == b.f_files && gap <= a.f_blocks / 1024;
}

static bool is_storage(const struct mount *mount)
{
    return mount->kind == MOUNT_DISK || mount->kind == MOUNT_MEMORY;
}

/* FUSE answers only when its server is free, and PID 1 must not wait for that. */
static int open_gauge(const struct mounts *mounts, int fd)
{
    const struct mount *mount;

    if (read_gauge(fd).f_type != FUSE_MAGIC)
        return fd;
    for (size_t i = 0; (mount = mounts_at(mounts, i)); i++) {
        AUTO_CLOSE int other =
            mount->kind == MOUNT_DISK ? open(mount->path, O_PATH | O_CLOEXEC) : -1;

        if (other >= 0 && read_gauge(other).f_type != FUSE_MAGIC && share_space(fd, other))
            return TAKE_FD(other);
    }
    return fd;
}

static void add(struct places *places, const struct mounts *mounts, const struct mount *mount)
{
    AUTO_CLOSE int fd = open(mount->path, O_PATH | O_CLOEXEC);
    struct stat status;

    /* One that is hidden under another, or out of the guest's reach, is out of commands' too. */
    if (fd < 0 || mounts_holding(mounts, fd) != mount || fstat(fd, &status) < 0)
        return;
    places->items = xreallocarray(places->items, places->count + 1, sizeof(struct place));
    places->items[places->count++] = (struct place){
        .mount = mount,
        .fd = fd,
        .gauge = open_gauge(mounts, fd),
        .is_root = mount->path[1] == '\0',
        .is_folder = S_ISDIR(status.st_mode),
    };
    fd = -1;
}

/* Quotas hold only as far as their sum is within the limit. */
static void decide(struct places *places, struct place *place, uint64_t *unassigned)
{
    struct statfs status = read_gauge(place->gauge);
    uint64_t size = in_bytes(&status, status.f_blocks);

    for (const struct place *earlier = places->items; earlier < place; earlier++) {
        if (earlier->mount->kind == MOUNT_DISK && earlier->watched &&
            share_space(earlier->gauge, place->gauge)) {
            place->watched = true;
            return;
        }
        /* Two quotas of one size look alike, so only a file is taken to be within another's. */
        if (earlier->mount->kind == MOUNT_DISK && !place->is_folder &&
            share_space(earlier->gauge, place->gauge))
            return;
    }
    place->is_first = true;
    place->watched = size == 0 || size > *unassigned;
    if (!place->watched)
        *unassigned -= size;
}

struct places *places_open(const struct mounts *mounts, uint64_t limit)
{
    struct places *places = xcalloc(1, sizeof(*places));
    uint64_t unassigned = limit + QUOTA_MARGIN;
    const struct mount *mount;

    for (size_t i = 0; (mount = mounts_at(mounts, i)); i++)
        if (mount->writable && is_storage(mount) && (limit > 0 || mount->kind == MOUNT_MEMORY))
            add(places, mounts, mount);
    for (size_t i = 0; i < places->count; i++)
        if (places->items[i].mount->kind == MOUNT_DISK)
            decide(places, &places->items[i], &unassigned);
    return places;
}

const struct place *places_at(const struct places *places, size_t index)
{
    return index < places->count ? &places->items[index] : NULL;
}

const struct place *places_find_watched(const struct places *places, int mount_id)
{
    for (size_t i = 0; i < places->count; i++)
        if (places->items[i].watched && places->items[i].mount->id == mount_id)
            return &places->items[i];
    return NULL;
}

uint64_t places_free_space(const struct places *places)
{
    uint64_t total = 0;

    for (size_t i = 0; i < places->count; i++) {
        if (!places->items[i].watched || !places->items[i].is_first)
            continue;

        struct statfs status = read_gauge(places->items[i].gauge);
        total += in_bytes(&status, status.f_bfree);
    }
    return total;
}

static bool is_full(const struct place *place)
{
    struct statfs status = read_gauge(place->gauge);
    uint64_t margin = place->mount->kind == MOUNT_DISK ? QUOTA_MARGIN : 0;

    return (status.f_blocks > 0 && in_bytes(&status, status.f_bavail) <= margin) ||
           (status.f_files > 0 && status.f_ffree == 0);
}

uint64_t places_full(const struct places *places)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < places->count; i++)
        if (!places->items[i].watched && is_full(&places->items[i]))
            mask |= UINT64_C(1) << i % MASK_BITS;
    return mask;
}
