#include "daemon/guest/worker/files/list_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/worker/files/details.h"
#include "daemon/guest/worker/files/dir_walk.h"
#include "daemon/guest/worker/files/path.h"
#include "daemon/guest/worker/files/rights.h"

#define MICROSECONDS 1000000
#define FARTHEST_SECOND (INT64_MAX / MICROSECONDS - 1)

/* The functions that take one fail with errno. */
struct listing {
    struct dir_walk *walk;
    const char *top;
    uint64_t depth;
    struct details *details; /* or NULL */
    uint64_t entries_left;
    uint64_t max_size;
    struct buffer page;
    bool more;
};

static int64_t microseconds(struct timespec time)
{
    int64_t seconds = MAX(MIN(time.tv_sec, FARTHEST_SECOND), -FARTHEST_SECOND);

    return seconds * MICROSECONDS + time.tv_nsec / 1000;
}

static bool put_target(int folder, const char *name, struct buffer *message)
{
    char target[PATH_MAX + 1];
    ssize_t size = readlinkat(folder, name, target, PATH_MAX);

    /* EINVAL: the link is gone, and something else has its name. */
    if (size < 0 && errno == EINVAL)
        errno = ENOENT;
    /* /proc shows anyone its links, but not where they lead. */
    if (size < 0)
        return errno == EACCES;
    target[size] = '\0';
    message_put_string(message, FIELD_TARGET, target);
    return true;
}

bool list_dir_describe(int folder, const char *name, struct buffer *message, struct stat *status)
{
    if (fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    message_put_number(message, FIELD_MODE, status->st_mode);
    message_put_number(message, FIELD_SIZE, (uint64_t)status->st_size);
    message_put_number(message, FIELD_MODIFIED, (uint64_t)microseconds(status->st_mtim));
    return !S_ISLNK(status->st_mode) || put_target(folder, name, message);
}

/* The tree may change while it is listed, and between pages. */
static bool is_no_folder(int error)
{
    return error == ENOENT || error == ENOTDIR;
}

static bool may_enter(const struct listing *listing)
{
    uint64_t depth = 1;

    for (const char *at = dir_walk_path(listing->walk); (at = strchr(at, '/')); at++)
        depth++;
    return depth < listing->depth;
}

/* Straight down to where the last page ended: nothing before it is read. */
static bool go_past(struct listing *listing, const char *path)
{
    AUTO_FREE char *names = xstrdup(path);
    char *rest = names;

    for (const char *name; (name = strsep(&rest, "/"));) {
        dir_walk_seek(listing->walk, name);
        if (!may_enter(listing))
            return true;
        if (!dir_walk_enter(listing->walk))
            return is_no_folder(errno);
    }
    return true;
}

static bool add_entry(struct listing *listing)
{
    struct dir_walk *walk = listing->walk;
    AUTO_BUFFER struct buffer entry = {0};
    size_t size_before = listing->page.size;
    struct stat status;

    message_put_string(&entry, FIELD_NAME, dir_walk_path(walk));
    if (!list_dir_describe(dir_walk_folder(walk), dir_walk_name(walk), &entry, &status))
        return errno == ENOENT;
    if (listing->details) {
        AUTO_FREE char *path = dir_walk_locate(walk, listing->top);

        details_put(listing->details, path, &status, &entry);
    }
    message_put_bytes(&listing->page, FIELD_ENTRY, buffer_bytes(&entry));
    if (listing->page.size > listing->max_size) {
        listing->page.size = size_before;
        listing->more = true;
        errno = ENAMETOOLONG;
        return size_before > 0;
    }
    listing->entries_left--;
    return !S_ISDIR(status.st_mode) || !may_enter(listing) || dir_walk_enter(walk) ||
           is_no_folder(errno);
}

static bool fill_page(struct listing *listing)
{
    while (!listing->more) {
        enum dir_step step = dir_walk_step(listing->walk);

        if (step == DIR_END || step == DIR_FAILED)
            return step == DIR_END;
        if (step == DIR_NAME && listing->entries_left == 0)
            listing->more = true;
        else if (step == DIR_NAME && !add_entry(listing))
            return false;
    }
    return true;
}

static void send_page(struct work *work, const struct listing *listing, const char *path)
{
    if (!worker_shared_set_phase(work->shared, PHASE_BEGUN))
        failure_set_cancelled(&work->reply);
    else if (!descriptor_write_all(work->streams[STDOUT_FILENO], buffer_bytes(&listing->page)))
        failure_set_file(&work->reply, "list", path, errno, NULL);
    else if (listing->more)
        message_put_number(&work->reply, FIELD_MORE, 1);
}

static void list_folder(struct work *work, int folder, const char *path)
{
    uint64_t limit = message_number(work->request, FIELD_LENGTH, 1);
    const char *after = message_string(work->request, FIELD_NAME);
    AUTO_DIR_WALK struct dir_walk *walk = dir_walk_new(folder, MIN(limit, SIZE_MAX - 1) + 1);
    AUTO_DETAILS struct details details = {0};
    uint64_t depth = message_has(work->request, FIELD_RECURSIVE) ? UINT64_MAX : 1;
    struct listing listing = {walk,
                              path,
                              message_number(work->request, FIELD_DEPTH, depth),
                              message_has(work->request, FIELD_DETAILS) ? &details : NULL,
                              limit,
                              message_number(work->request, FIELD_MAX_OUTPUT, UINT64_MAX)};

    if ((!after || go_past(&listing, after)) && fill_page(&listing)) {
        send_page(work, &listing, path);
    } else {
        AUTO_FREE char *culprit = dir_walk_locate(walk, path);

        failure_set_file(&work->reply, "list", culprit, errno, NULL);
    }
    buffer_clear(&listing.page);
}

void list_dir(struct work *work)
{
    AUTO_FREE char *path = path_of_folder_in_request(work->request, FIELD_PATH);
    int folder = rights_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        failure_set_file(&work->reply, "list", path, errno, NULL);
    else
        list_folder(work, folder, path);
}
