#include "daemon/base/blocking_job.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/base/timer.h"
#include "protocol/buffer.h"

#define REPORT_FD 3
#define MAX_REPORT (8 << 20) /* holds a file of 1 MiB, however it is escaped */
#define READ_SIZE 16384
#define FILE_SECONDS 10

/* All that a thread touches. Once the thread has started, it owns this. */
struct thread {
    blocking_work_fn *work;
    json_t *argument;
    int report;
};

struct blocking_job {
    struct job job;
    struct blocking_pool *pool;
    TAILQ_ENTRY(blocking_job) entry;
    struct thread *waiting; /* until the pool has room for it */
    pid_t pid;              /* 0 unless it has a child */
    bool is_thread;
    const char *files;
    bool lasting;
    int failure;            /* the errno with which it did not start */
    struct event *readable; /* NULL unless the work may still report */
    struct timer *deadline;
    struct buffer report;
    blocking_job_done_fn *done; /* NULL once the job is over */
    void *context;
};

struct blocking_pool {
    struct event_base *base;
    TAILQ_HEAD(, blocking_job) threads; /* oldest first, so those that have started lead */
    struct timer *dispatch;
};

/* Off the loop. */

static void work_and_report(blocking_work_fn *work, const void *argument, int fd)
{
    json_auto_t *result = NULL;
    AUTO_ERROR struct error *error = work(argument, &result);
    json_auto_t *report = error ? json_pack("{si ss sO*}", "kind", error->kind, "message",
                                            error->message, "data", error->data)
                                : json_pack("{sO*}", "result", result);
    AUTO_FREE char *text = xcheck(json_dumps(report, JSON_COMPACT));

    dprintf(fd, "%s", text);
}

static void thread_free(struct thread *thread)
{
    memory_close_at(&thread->report);
    json_decref(thread->argument);
    free(thread);
}

static void *run_thread(void *context)
{
    struct thread *thread = context;

    work_and_report(thread->work, thread->argument, thread->report);
    thread_free(thread);
    return NULL;
}

static _Noreturn void run_child(const struct blocking_job_options *options, int report)
{
    static const uint64_t default_action[4];
    int null = open("/dev/null", O_RDWR);

    /* libc refuses to touch its own two signals, which a parent can still have left ignored. */
    for (int number = 1; number < NSIG; number++)
        if (number != SIGPIPE)
            syscall(SYS_rt_sigaction, number, default_action, NULL, (size_t)NSIG / 8);
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || null < 0 ||
        dup2(options->input ? options->input : null, STDIN_FILENO) < 0 ||
        dup2(options->output ? options->output : null, STDOUT_FILENO) < 0 ||
        dup2(report, REPORT_FD) < 0 || fcntl(REPORT_FD, F_SETFD, FD_CLOEXEC) < 0)
        _exit(EXIT_FAILURE);
    /* A socket that stayed open here would not close when the daemon closes it. */
    closefrom(REPORT_FD + 1);
    work_and_report(options->work, options->argument, REPORT_FD);
    close(REPORT_FD);
    /* Its pid must not pass to another process before the daemon has sent its kill. */
    for (;;)
        pause();
}

/* On the loop. */

static void stop_reading(struct blocking_job *self)
{
    int fd = self->readable ? event_get_fd(self->readable) : -1;

    if (self->readable)
        event_free(TAKE(self->readable));
    memory_close_at(&fd);
}

static void end(struct job *job)
{
    struct blocking_job *self = (struct blocking_job *)job;

    self->done = NULL;
    timer_clear(self->deadline);
    if (self->is_thread && self->readable)
        return; /* it keeps its place in the pool until on_readable() sees the thread end */
    if (self->is_thread) {
        TAILQ_REMOVE(&self->pool->threads, self, entry);
        timer_wake(self->pool->dispatch);
    }
    if (self->waiting)
        thread_free(self->waiting);
    /* The child first, since it may not have made its group yet. */
    if (self->pid > 0)
        kill(self->pid, SIGKILL);
    if (self->pid > 0 && (self->readable || !self->lasting))
        kill(-self->pid, SIGKILL);
    stop_reading(self);
    timer_free(self->deadline);
    buffer_clear(&self->report);
    free(self);
}

static void finish(struct blocking_job *self, const struct error *error, const json_t *result)
{
    blocking_job_done_fn *done = self->done;
    void *context = self->context;

    /* Before the callback, which may free the pool. */
    self->lasting &= !error;
    end(&self->job);
    if (done)
        done(context, error, result);
}

static struct error *error_of(const json_t *report)
{
    const char *message = json_string_value(json_object_get(report, "message"));

    if (!report)
        return error_new(ERROR_INTERNAL, "a child process of the daemon ended without an answer");
    if (!message)
        return NULL;

    struct error *error =
        error_new(json_integer_value(json_object_get(report, "kind")), "%s", message);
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

    json_auto_t *report = json_loadb((const char *)self->report.data, self->report.size, 0, NULL);
    AUTO_ERROR struct error *error = error_of(report);

    stop_reading(self);
    finish(self, error, json_object_get(report, "result"));
}

static void on_deadline(void *context)
{
    struct blocking_job *self = context;
    AUTO_ERROR struct error *error =
        self->failure ? error_new(ERROR_CAPACITY, "the daemon cannot start a %s: %s",
                                  self->is_thread ? "thread" : "process", strerror(self->failure))
        : self->files ? error_new(ERROR_DEADLINE_EXCEEDED,
                                  "%s could not be read in %d s: check the file system there",
                                  self->files, FILE_SECONDS)
                      : error_new(ERROR_DEADLINE_EXCEEDED, "it took too long");

    finish(self, error, NULL);
}

static void fail_to_start(struct blocking_job *self, int failure)
{
    self->failure = failure;
    stop_reading(self);
    timer_set(self->deadline, 0);
}

/* Returns the end to write to, or -1 with errno. */
static int open_report(struct blocking_job *self)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    self->readable =
        xcheck(event_new(self->pool->base, ends[0], EV_READ | EV_PERSIST, on_readable, self));
    event_add(self->readable, NULL);
    return ends[1];
}

/* The thread takes no signals: they are the loop's. */
static void start_thread(struct blocking_job *self)
{
    struct thread *thread = TAKE(self->waiting);
    sigset_t all;
    sigset_t earlier;
    pthread_t id;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    thread->report = open_report(self);

    int failure = thread->report < 0 ? errno : pthread_create(&id, NULL, run_thread, thread);

    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (failure) {
        thread_free(thread);
        fail_to_start(self, failure);
    } else {
        pthread_detach(id);
    }
}

static void dispatch(void *context)
{
    struct blocking_pool *pool = context;
    struct blocking_job *self = TAILQ_FIRST(&pool->threads);

    for (int i = 0; self && i < BLOCKING_POOL_MAX_THREADS; i++, self = TAILQ_NEXT(self, entry))
        if (self->waiting)
            start_thread(self);
}

static struct blocking_job *make(struct blocking_pool *pool, double seconds,
                                 blocking_job_done_fn *done, void *context)
{
    struct blocking_job *self = xmalloc(sizeof(*self));

    *self = (struct blocking_job){{end}, pool, .done = done, .context = context};
    self->deadline = timer_new(pool->base, on_deadline, self);
    if (seconds > 0)
        timer_set(self->deadline, seconds);
    return self;
}

struct job *blocking_job_thread(struct blocking_pool *pool, blocking_work_fn *work,
                                json_t *argument, const char *files, blocking_job_done_fn *done,
                                void *context)
{
    struct blocking_job *self = make(pool, files ? FILE_SECONDS : 0, done, context);

    self->is_thread = true;
    self->files = files;
    self->waiting = xmalloc(sizeof(*self->waiting));
    *self->waiting = (struct thread){work, xcheck(json_deep_copy(argument)), -1};
    json_decref(argument);
    TAILQ_INSERT_TAIL(&pool->threads, self, entry);
    dispatch(pool);
    return &self->job;
}

struct job *blocking_job_fork(struct blocking_pool *pool,
                              const struct blocking_job_options *options,
                              blocking_job_done_fn *done, void *context)
{
    struct blocking_job *self = make(pool, options->seconds, done, context);
    AUTO_CLOSE int report = open_report(self);

    self->lasting = options->lasting;
    if (report < 0 || (self->pid = fork()) < 0)
        fail_to_start(self, errno);
    else if (self->pid == 0)
        run_child(options, report);
    return &self->job;
}

struct blocking_pool *blocking_pool_new(struct event_base *base)
{
    struct blocking_pool *pool = xmalloc(sizeof(*pool));

    /* A child on a hung file system outlasts SIGKILL, so the loop could not wait for it. */
    signal(SIGCHLD, SIG_IGN);
    *pool = (struct blocking_pool){.base = base, .dispatch = timer_new(base, dispatch, pool)};
    TAILQ_INIT(&pool->threads);
    return pool;
}

void blocking_pool_free(struct blocking_pool *pool)
{
    for (struct blocking_job *self = TAILQ_FIRST(&pool->threads), *next; self; self = next) {
        next = TAILQ_NEXT(self, entry);
        stop_reading(self);
        end(&self->job);
    }
    timer_free(pool->dispatch);
    free(pool);
}
