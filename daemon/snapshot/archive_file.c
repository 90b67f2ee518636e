#include "daemon/snapshot/archive_file.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/blocking_job.h"

#define PIECE_SIZE ((size_t)256 << 10)

struct archive_file {
    struct blocking_pool *pool;
    struct job *child; /* NULL once it has succeeded */
    int socket;        /* its standard output */
    struct event *ready;
    struct evbuffer *unsent;
    bool has_ended;
    const struct archive_file_handler *handler;
    void *context;
};

/* `doing` is "write" or "read", which has just failed. */
static struct error *failure(const char *doing)
{
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

    return error_new(is_full ? ERROR_CAPACITY : ERROR_INTERNAL,
                     "cannot %s the snapshot's files in the daemon's state directory: %s", doing,
                     strerror(errno));
}

/* In the child. */

static bool copy_all(int from, int to)
{
    AUTO_FREE uint8_t *piece = xmalloc(PIECE_SIZE);
    ssize_t size;

    while ((size = read(from, piece, PIECE_SIZE)) > 0)
        for (ssize_t done = 0, more; done < size; done += more)
            if ((more = write(to, piece + done, (size_t)(size - done))) < 0)
                return false;
    return size == 0;
}

static struct error *store(const void *path, json_t **result)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    (void)result;
    signal(SIGXFSZ, SIG_IGN);
    /* EINVAL is a file system with nothing to sync. */
    if (fd >= 0 && copy_all(STDOUT_FILENO, fd) && (fsync(fd) == 0 || errno == EINVAL))
        return NULL;
    return failure("write");
}

static struct error *load(const void *path, json_t **result)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    (void)result;
    return fd >= 0 && copy_all(fd, STDOUT_FILENO) ? NULL : failure("read");
}

static struct error *wait_for_the_end(const void *unused, json_t **result)
{
    (void)unused, (void)result;
    return NULL;
}

/* On the loop. */

static void on_child_done(void *context, const struct error *error, const json_t *result)
{
    struct archive_file *file = context;

    (void)result;
    file->child = NULL;
    if (error || file->has_ended) {
        event_del(file->ready);
        file->handler->done(file->context, error);
    }
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct archive_file *file = context;

    (void)what;
    /* After an error the child has gone, and its job says why. */
    if (evbuffer_get_length(file->unsent) > 0 && evbuffer_write(file->unsent, fd) < 0 &&
        errno != EAGAIN)
        return;
    if (evbuffer_get_length(file->unsent) > 0)
        event_add(file->ready, NULL);
    else if (file->has_ended)
        shutdown(fd, SHUT_WR);
    else
        file->handler->drained(file->context);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct archive_file *file = context;
    AUTO_FREE uint8_t *piece = xmalloc(PIECE_SIZE);
    ssize_t size = read(fd, piece, PIECE_SIZE);

    (void)what;
    if (size > 0 ? file->handler->data(file->context, (struct bytes){piece, (size_t)size})
                 : size < 0 && errno == EAGAIN)
        event_add(file->ready, NULL);
    else if (size <= 0 && file->child)
        file->has_ended = true;
    else if (size <= 0)
        file->handler->done(file->context, NULL);
}

static struct error *start(struct event_base *base, const char *path, bool writes,
                           const struct archive_file_handler *handler, void *context,
                           struct archive_file **made)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_new(ERROR_CAPACITY, "the daemon cannot open a socket: %s", strerror(errno));

    const struct blocking_job_options options = {writes ? store : load, path, .output = ends[1]};
    struct archive_file *file = xmalloc(sizeof(*file));

    evutil_make_socket_nonblocking(ends[0]);
    *file = (struct archive_file){
        .pool = blocking_pool_new(base),
        .socket = ends[0],
        .ready = xcheck(event_new(base, ends[0], writes ? EV_WRITE : EV_READ,
                                  writes ? on_writable : on_readable, file)),
        .unsent = xcheck(evbuffer_new()),
        .handler = handler,
        .context = context,
    };
    file->child = blocking_job_fork(file->pool, &options, on_child_done, file);
    close(ends[1]);
    event_add(file->ready, NULL);
    *made = file;
    return NULL;
}

struct error *archive_file_create(struct event_base *base, const char *path,
                                  const struct archive_file_handler *handler, void *context,
                                  struct archive_file **made)
{
    /* Here, so that a child that is late cannot bring back a file that was removed. */
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 ? failure("write") : start(base, path, true, handler, context, made);
}

struct error *archive_file_open(struct event_base *base, const char *path,
                                const struct archive_file_handler *handler, void *context,
                                struct archive_file **opened)
{
    return start(base, path, false, handler, context, opened);
}

bool archive_file_write(struct archive_file *file, struct bytes bytes)
{
    if (evbuffer_add(file->unsent, bytes.data, bytes.size) < 0)
        abort();
    event_add(file->ready, NULL);
    return evbuffer_get_length(file->unsent) < 2 * PIECE_SIZE;
}

void archive_file_end(struct archive_file *file)
{
    file->has_ended = true;
    event_add(file->ready, NULL);
}

void archive_file_resume(struct archive_file *file)
{
    event_add(file->ready, NULL);
}

void archive_file_free(struct archive_file *file)
{
    if (!file)
        return;
    job_cancel(file->child);
    blocking_pool_free(file->pool);
    event_free(file->ready);
    evbuffer_free(file->unsent);
    close(file->socket);
    free(file);
}

/* Freeing a large file takes long, and falls to whoever closes it last: a child, as it dies. */
void archive_file_remove(struct event_base *base, const char *path)
{
    const struct blocking_job_options options = {wait_for_the_end,
                                                 .output = open(path, O_RDONLY | O_CLOEXEC)};

    unlink(path);
    if (options.output < 0)
        return;

    struct blocking_pool *pool = blocking_pool_new(base);
    struct job *child = blocking_job_fork(pool, &options, NULL, NULL);

    close(options.output);
    job_cancel(child);
    blocking_pool_free(pool);
}
