#include "daemon/guest/worker/files/dir_walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/buffer.h"
#include "protocol/memory.h"

/* Deeper folders are closed while the walk is far below them, and found again through `..`. */
#define OPEN_LEVELS 32
/* A folder with more names is read again for each batch, so that memory does not grow with it. */
#define MAX_BATCH ((size_t)32 << 10)
#define READ_SIZE ((size_t)32 << 10)

struct level {
    int fd; /* -1 while it is closed */
    dev_t device;
    ino_t inode;
    size_t name_start;   /* in the walk's path */
    struct buffer batch; /* char *: the names to come, the next one last */
    bool is_last_batch;
};

struct dir_walk {
    struct buffer levels;
    struct buffer path; /* a NUL follows it */
    size_t batch_size;
};

static size_t depth(const struct dir_walk *walk)
{
    return walk->levels.size / sizeof(struct level);
}

static struct level *above(const struct dir_walk *walk, size_t deferred)
{
    return (struct level *)walk->levels.data + depth(walk) - 1 - deferred;
}

static void set_path_end(struct dir_walk *walk, size_t start, const char *end)
{
    walk->path.size = start;
    buffer_append(&walk->path, end, strlen(end) + 1);
    walk->path.size--;
}

/* Batches. */

static size_t count_names(const struct level *level)
{
    return level->batch.size / sizeof(char *);
}

static char **names_of(const struct level *level)
{
    return (char **)level->batch.data;
}

static int compare_backwards(const void *left, const void *right)
{
    return strcmp(*(char *const *)right, *(char *const *)left);
}

/* Sorts the batch, and keeps the `count` names that come first. */
static void trim_batch(struct level *level, size_t count)
{
    char **names = names_of(level);
    size_t total = count_names(level);

    if (total > 1)
        qsort((void *)names, total, sizeof(*names), compare_backwards);
    if (total <= count)
        return;
    for (size_t i = 0; i < total - count; i++)
        free(names[i]);
    memmove((void *)names, (void *)(names + total - count), count * sizeof(*names));
    level->batch.size = count * sizeof(*names);
    level->is_last_batch = false;
}

static void offer_name(const struct dir_walk *walk, struct level *level, const char *name)
{
    if (strcmp(name, dir_walk_name(walk)) <= 0 || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return;
    /* After a trim, the first in the array is the last that can still be in this batch. */
    if (!level->is_last_batch && strcmp(name, names_of(level)[0]) >= 0)
        return;

    char *copy = xstrdup(name);
    buffer_append(&level->batch, (const void *)&copy, sizeof(copy));
    if (count_names(level) >= 2 * walk->batch_size)
        trim_batch(level, walk->batch_size);
}

/* Not readdir(), whose small buffer in musl costs a call for every few dozen names. */
static bool read_batch(const struct dir_walk *walk, struct level *level)
{
    AUTO_FREE char *records = xmalloc(READ_SIZE);
    ssize_t size;

    if (lseek(level->fd, 0, SEEK_SET) < 0)
        return false;
    level->is_last_batch = true;
    while ((size = syscall(SYS_getdents64, level->fd, records, READ_SIZE)) > 0) {
        for (const char *at = records; at < records + size;) {
            const struct dirent *record = (const struct dirent *)at;

            offer_name(walk, level, record->d_name);
            at += record->d_reclen;
        }
    }
    /* ENOENT is a folder that has just been removed. */
    if (size < 0 && errno != ENOENT)
        return false;
    trim_batch(level, walk->batch_size);
    return true;
}

/* Levels. */

static void push_level(struct dir_walk *walk, int fd)
{
    struct level level = {.fd = fd, .name_start = walk->path.size};

    buffer_append(&walk->levels, &level, sizeof(level));
}

static void pop_level(struct dir_walk *walk)
{
    struct level *level = above(walk, 0);

    for (size_t i = 0; i < count_names(level); i++)
        free(names_of(level)[i]);
    buffer_clear(&level->batch);
    memory_close_at(&level->fd);
    walk->levels.size -= sizeof(*level);
}

static bool suspend(struct level *level)
{
    struct stat status;

    if (level->fd < 0)
        return true;
    if (fstat(level->fd, &status) < 0)
        return false;
    level->device = status.st_dev;
    level->inode = status.st_ino;
    memory_close_at(&level->fd);
    return true;
}

static bool resume(struct level *level, int child)
{
    struct stat status;

    if (level->fd >= 0)
        return true;
    level->fd = openat(child, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (level->fd < 0 || fstat(level->fd, &status) < 0)
        return false;
    errno = ESTALE;
    return status.st_dev == level->device && status.st_ino == level->inode;
}

/* The parent is always open: a folder that can be read but not searched has no `..` to give. */
bool dir_walk_enter(struct dir_walk *walk)
{
    AUTO_CLOSE int fd = openat(dir_walk_folder(walk), dir_walk_name(walk),
                               O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || (depth(walk) > OPEN_LEVELS && !suspend(above(walk, 1))))
        return false;
    set_path_end(walk, walk->path.size, "/");
    push_level(walk, TAKE_FD(fd));
    return true;
}

static bool leave(struct dir_walk *walk)
{
    set_path_end(walk, above(walk, 0)->name_start - 1, "");
    pop_level(walk);
    return depth(walk) == 1 || resume(above(walk, 1), dir_walk_folder(walk));
}

enum dir_step dir_walk_step(struct dir_walk *walk)
{
    struct level *level = above(walk, 0);

    if (count_names(level) == 0 && !level->is_last_batch && !read_batch(walk, level))
        return DIR_FAILED;
    if (count_names(level) == 0 && depth(walk) == 1)
        return DIR_END;
    if (count_names(level) == 0)
        return leave(walk) ? DIR_LEFT : DIR_FAILED;

    AUTO_FREE char *name = names_of(level)[count_names(level) - 1];
    level->batch.size -= sizeof(name);
    dir_walk_seek(walk, name);
    return DIR_NAME;
}

void dir_walk_seek(struct dir_walk *walk, const char *name)
{
    set_path_end(walk, above(walk, 0)->name_start, name);
}

int dir_walk_folder(const struct dir_walk *walk)
{
    return above(walk, 0)->fd;
}

const char *dir_walk_path(const struct dir_walk *walk)
{
    return (const char *)walk->path.data;
}

const char *dir_walk_name(const struct dir_walk *walk)
{
    return dir_walk_path(walk) + above(walk, 0)->name_start;
}

char *dir_walk_locate(const struct dir_walk *walk, const char *top)
{
    int saved = errno;
    bool needs_slash = walk->path.size > 0 && strcmp(top, "/") != 0;
    char *path = xasprintf("%s%s%s", top, needs_slash ? "/" : "", dir_walk_path(walk));

    errno = saved;
    return path;
}

struct dir_walk *dir_walk_new(int top, size_t expected)
{
    struct dir_walk *walk = xcalloc(1, sizeof(*walk));

    walk->batch_size = MIN(MAX(expected, 1), MAX_BATCH);
    set_path_end(walk, 0, "");
    push_level(walk, top);
    return walk;
}

void dir_walk_free_at(struct dir_walk **variable)
{
    struct dir_walk *walk = *variable;

    if (!walk)
        return;
    while (depth(walk) > 0)
        pop_level(walk);
    buffer_clear(&walk->levels);
    buffer_clear(&walk->path);
    free(walk);
}
