#include "daemon/guest/worker/files/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/worker/files/path.h"
#include "daemon/guest/worker/files/regular_file.h"
#include "protocol/memory.h"

#define PIECE_SIZE ((size_t)256 << 10)
#define PERMISSION_BITS 07777
#define MAX_ATTRIBUTE_SIZE ((size_t)64 << 10)
#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

struct draft {
    struct slate *slate;
    int fd;
    struct stat born; /* for its owner and mode */
    size_t size;
    char *folder; /* NULL if it is not beside the file */
    char *name;
    void *mapping;
};

static void choose_name(struct draft *draft)
{
    uint64_t random = (uint64_t)getpid();

    if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
        random |= (uint64_t)(uintptr_t)draft << 24;
    draft->name = xasprintf("%s/.sandboxd-%016" PRIx64, draft->folder, random);
    slate_set_undo(draft->slate, draft->name, SLATE_REMOVE);
}

static void forget_name(struct draft *draft)
{
    slate_clear_undo(draft->slate);
    free(TAKE(draft->name));
}

static void remove_name(struct draft *draft)
{
    if (!draft->name)
        return;
    unlink(draft->name);
    forget_name(draft);
}

void draft_free_at(struct draft **variable)
{
    struct draft *draft = *variable;
    int saved = errno;

    if (!draft)
        return;
    remove_name(draft);
    if (draft->mapping)
        munmap(draft->mapping, draft->size);
    memory_close_at(&draft->fd);
    free(draft->folder);
    free(draft);
    errno = saved;
}

static struct draft *new_draft(struct slate *slate, int fd)
{
    struct draft *draft = xmalloc(sizeof(*draft));

    *draft = (struct draft){slate, fd};
    return draft;
}

struct draft *draft_open_beside(struct slate *slate, const char *path, mode_t mode)
{
    AUTO_DRAFT struct draft *draft = new_draft(slate, -1);

    draft->folder = path_parent(path);
    draft->fd = open(draft->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (draft->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR || errno == EINVAL)) {
        choose_name(draft);
        draft->fd = open(draft->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        if (draft->fd < 0)
            forget_name(draft);
    }
    return draft->fd < 0 ? NULL : TAKE(draft);
}

struct draft *draft_open_elsewhere(struct slate *slate)
{
    struct draft *draft = draft_open_beside(slate, "/tmp/", 0600);

    if (draft) {
        remove_name(draft);
        free(TAKE(draft->folder));
        return draft;
    }

    int fd = descriptor_in_memory((struct bytes){0});
    return fd < 0 ? NULL : new_draft(slate, fd);
}

/* Fills `piece` unless the input ends: file systems take few large writes much faster. */
static ssize_t read_piece(int pipe, uint8_t *piece)
{
    size_t size = 0;
    ssize_t more = 1;

    while (size < PIECE_SIZE && (more = read(pipe, piece + size, PIECE_SIZE - size)) > 0)
        size += (size_t)more;
    return more < 0 ? -1 : (ssize_t)size;
}

bool draft_fill(struct draft *draft, int pipe, struct allowance *allowance)
{
    uint8_t piece[PIECE_SIZE];

    /* Before any write, after which FUSE would have to ask its server. */
    if (fstat(draft->fd, &draft->born) < 0)
        return false;
    for (ssize_t size; (size = read_piece(pipe, piece)) != 0;) {
        if (size < 0 || !allowance_covers(allowance, draft->fd, draft->size + (size_t)size) ||
            !descriptor_write_all(draft->fd, (struct bytes){piece, (size_t)size}))
            return false;
        draft->size += (size_t)size;
    }
    return true;
}

/* NFS and FUSE tell of a full disk only when a descriptor is closed. */
static bool flush(struct draft *draft, bool is_needed_later)
{
    return close(is_needed_later ? fcntl(draft->fd, F_DUPFD_CLOEXEC, 0) : TAKE_FD(draft->fd)) == 0;
}

size_t draft_size(const struct draft *draft)
{
    return draft->size;
}

static bool give_name(struct draft *draft)
{
    AUTO_FREE char *self = regular_name_descriptor(draft->fd);

    choose_name(draft);
    if (linkat(AT_FDCWD, self, AT_FDCWD, draft->name, AT_SYMLINK_FOLLOW) == 0)
        return true;
    forget_name(draft);
    return false;
}

/* Access lists and labels, as far as the user may set them. A write would clear capabilities. */
static void copy_attributes(const char *from, int to)
{
    AUTO_FREE char *names = xmalloc(MAX_ATTRIBUTE_SIZE);
    ssize_t size = listxattr(from, names, MAX_ATTRIBUTE_SIZE);
    AUTO_FREE char *value = size > 0 ? xmalloc(MAX_ATTRIBUTE_SIZE) : NULL;

    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
        ssize_t value_size = getxattr(from, name, value, MAX_ATTRIBUTE_SIZE);

        if (value_size >= 0 && strcmp(name, "security.capability") != 0)
            fsetxattr(to, name, value, (size_t)value_size, 0);
    }
}

static bool set_owner_and_mode(const struct draft *draft, mode_t mode, const struct stat *old)
{
    const struct stat status = draft->born;
    int fd = draft->fd;

    /* The mode first, while the file is still the user's own. */
    if ((old || (status.st_mode & PERMISSION_BITS) != mode) && fchmod(fd, mode) < 0)
        return false;
    if (!old || (status.st_uid == old->st_uid && status.st_gid == old->st_gid))
        return true;
    /* A change of owner clears the set-id bits. */
    return fchown(fd, old->st_uid, old->st_gid) == 0 &&
           (!(mode & (S_ISUID | S_ISGID)) || fchmod(fd, mode) == 0);
}

static bool move(const char *from, const char *to, bool exclusive)
{
    if (exclusive) {
        if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
            return true;
        if (errno != EINVAL && errno != ENOSYS)
            return false;
    }
    return rename(from, to) == 0;
}

bool draft_publish(struct draft *draft, const char *path, mode_t mode, const struct stat *old,
                   bool exclusive)
{
    if (!draft->folder) {
        errno = EXDEV;
        return false;
    }
    if (!draft->name && !give_name(draft))
        return false;
    if (old)
        copy_attributes(path, draft->fd);
    if (!set_owner_and_mode(draft, mode, old) || !flush(draft, old || exclusive) ||
        !move(draft->name, path, exclusive))
        return false;
    forget_name(draft);
    return true;
}

bool draft_map(struct draft *draft, struct bytes *content)
{
    if (!flush(draft, true))
        return false;

    void *mapping =
        draft->size ? mmap(NULL, draft->size, PROT_READ, MAP_PRIVATE, draft->fd, 0) : NULL;

    if (mapping == MAP_FAILED)
        return false;
    remove_name(draft);
    draft->mapping = mapping;
    *content = (struct bytes){mapping, draft->size};
    return true;
}
