#include "daemon/base/blocking_job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/backend/docker/api/reply.h"
#include "daemon/base/delay.h"

#define REPORT_FD 3
#define MAX_REPORT (1 << 20)
#define READ_SIZE 16384
#define REAP_INTERVAL_SECONDS 0.1

struct blocking_job {
    struct job job;
    struct blocking_pool *pool;
    LIST_ENTRY(self) entry;
    pid_t pid;
    int failure; /* the errno with which it did not start */
    struct event *readable;
    struct job *deadline;
    struct buffer report;
    blocking_job_done_fn *done;
    void *context;
};

struct blocking_pool {
    struct event_base *base;
    /* A child on a hung file system outlasts SIGKILL, so none is waited for. */
    LIST_HEAD(, self) killed;
    struct job *reaping;
};

static void reap(void *context)
{
    struct blocking_pool *pool = context;

    for (struct blocking_job *self = LIST_FIRST(&pool->killed), *next; self; self = next) {
        next = LIST_NEXT(self, entry);
        if (self->pid < 0 || waitpid(self->pid, NULL, WNOHANG) != 0) {
            LIST_REMOVE(self, entry);
            free(self);
        }
    }
    pool->reaping = LIST_EMPTY(&pool->killed)
                        ? NULL
                        : delay_start(pool->base, REAP_INTERVAL_SECONDS, reap, pool);
}

static void blocking_job_end(struct job *job)
{
    struct blocking_job *self = (struct blocking_job *)job;
    struct blocking_pool *pool = self->pool;

    if (self->pid > 0) {
        int fd = event_get_fd(self->readable);

        kill(-self->pid, SIGKILL);
        event_free(self->readable);
        close(fd);
    }
    job_cancel(self->deadline);
    buffer_clear(&self->report);
    LIST_INSERT_HEAD(&pool->killed, self, entry);
    if (!pool->reaping)
        reap(pool);
}

static void finish(struct blocking_job *self, const struct error *error, const json_t *result)
{
    self->done(self->context, error, result);
    blocking_job_end(&self->job);
}

static struct error *error_of(const json_t *report)
{
    if (!json_is_object(report))
        return error_new(ERROR_INTERNAL, "a child process of the daemon ended without an answer");
    if (!json_object_get(report, "kind"))
        return NULL;

    struct error *error = error_new(json_integer_value(json_object_get(report, "kind")), "%s",
                                    reply_string(report, "message"));
    const char *key;
    json_t *value;

    json_object_foreach(json_object_get(report, "data"), key, value)
        error_with(error, key, json_incref(value));
    return error;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct blocking_job *self = context;
    ssize_t size = read(fd, buffer_reserve(&self->report, READ_SIZE), READ_SIZE);

    (void)what;
    if (size > 0 && (self->report.size += (size_t)size) <= MAX_REPORT)
        return;
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;

    json_auto_t *report = reply_parse(buffer_bytes(&self->report));
    AUTO_ERROR struct error *error = error_of(report);

    finish(self, error, json_object_get(report, "result"));
}

static void on_deadline(void *context)
{
    struct blocking_job *self = context;
    AUTO_ERROR struct error *error =
        self->failure ? error_new(ERROR_CAPACITY, "the daemon cannot start a process: %s",
                                  strerror(self->failure))
                      : error_new(ERROR_DEADLINE_EXCEEDED, "it took too long");

    self->deadline = NULL;
    finish(self, error, NULL);
}

/* A socket that stayed open here would not close when the daemon closes it. */
static bool leave_daemon(int output, int report)
{
    int null = open("/dev/null", O_RDWR);

    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGPIPE ? SIG_IGN : SIG_DFL);
    if (setpgid(0, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || null < 0 ||
        dup2(null, STDIN_FILENO) < 0 || dup2(output < 0 ? null : output, STDOUT_FILENO) < 0 ||
        dup2(report, REPORT_FD) < 0 || fcntl(REPORT_FD, F_SETFD, FD_CLOEXEC) < 0)
        return false;
    closefrom(REPORT_FD + 1);
    return true;
}

static _Noreturn void run_child(const struct blocking_job_options *options, int report_fd)
{
    if (!leave_daemon(options->output, report_fd))
        _exit(EXIT_FAILURE);

    json_t *result = NULL;
    const struct error *error = options->work(options->argument, &result);
    const json_t *report = error ? json_pack("{si ss sO*}", "kind", error->kind, "message",
                                             error->message, "data", error->data)
                                 : json_pack("{so*}", "result", result);

    _exit(json_dumpfd(report, REPORT_FD, JSON_COMPACT) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Returns an errno, or 0. */
static int start_child(struct blocking_job *self, const struct blocking_job_options *options)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno;

    AUTO_CLOSE int reading = ends[0];
    AUTO_CLOSE int writing = ends[1];

    if (fcntl(reading, F_SETFL, O_NONBLOCK) < 0 || (self->pid = fork()) < 0)
        return errno;
    if (self->pid == 0)
        run_child(options, writing);
    /* Here too, so that the group exists before a cancel can come. */
    setpgid(self->pid, self->pid);
    self->readable = xcheck(
        event_new(self->pool->base, TAKE_FD(reading), EV_READ | EV_PERSIST, on_readable, self));
    event_add(self->readable, NULL);
    return 0;
}

struct job *blocking_job_start(struct blocking_pool *pool,
                               const struct blocking_job_options *options,
                               blocking_job_done_fn *done, void *context)
{
    struct blocking_job *self = xmalloc(sizeof(*self));

    *self = (struct blocking_job){
        .job = {blocking_job_end}, .pool = pool, .pid = -1, .done = done, .context = context};
    self->failure = start_child(self, options);
    if (self->failure || options->seconds > 0)
        self->deadline =
            delay_start(pool->base, self->failure ? 0 : options->seconds, on_deadline, self);
    return &self->job;
}

struct blocking_pool *blocking_pool_new(struct event_base *base)
{
    struct blocking_pool *pool = xmalloc(sizeof(*pool));

    *pool = (struct blocking_pool){.base = base};
    return pool;
}

void blocking_pool_free(struct blocking_pool *pool)
{
    for (struct blocking_job *self = LIST_FIRST(&pool->killed), *next; self; self = next) {
        next = LIST_NEXT(self, entry);
        free(self);
    }
    job_cancel(pool->reaping);
    free(pool);
}
