#include "daemon/backend/local/child.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/timer.h"

#define MAX_REPORT 2048

struct children {
    struct event_base *base;
    LIST_HEAD(, child) all;
};

/* It outlasts its job, until the process is reaped. */
struct child {
    struct job job;
    LIST_ENTRY(child) siblings;
    pid_t pid; /* 0 if there is no process to reap */
    bool lasting;
    struct event *exited;
    struct event *reported;
    struct timer *deadline;
    char report[MAX_REPORT]; /* the start of it */
    size_t report_size;
    child_done_fn *done; /* NULL once the job is over */
    void *context;
};

static void unwatch(struct event **event)
{
    if (!*event)
        return;

    int fd = event_get_fd(*event);

    event_free(TAKE(*event));
    close(fd);
}

static void child_free(struct child *child)
{
    LIST_REMOVE(child, siblings);
    unwatch(&child->exited);
    unwatch(&child->reported);
    timer_free(child->deadline);
    free(child);
}

static void finish(struct child *child, bool succeeded)
{
    timer_clear(child->deadline);
    unwatch(&child->reported);
    while (child->report_size > 0 && child->report[child->report_size - 1] == '\n')
        child->report[--child->report_size] = '\0';
    if (child->done)
        TAKE(child->done)(child->context, succeeded, child->report);
}

static void fail(struct child *child, const char *reason)
{
    if (child->report_size == 0)
        snprintf(child->report, sizeof(child->report), "%s", reason);
    finish(child, false);
}

/* Returns false once no more will be read. */
static bool read_report(struct child *child)
{
    ssize_t size = read(event_get_fd(child->reported), child->report + child->report_size,
                        sizeof(child->report) - 1 - child->report_size);

    if (size > 0)
        child->report_size += (size_t)size;
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

static void on_reported(evutil_socket_t fd, short what, void *context)
{
    struct child *child = context;

    (void)fd, (void)what;
    if (read_report(child))
        return;
    unwatch(&child->reported);
    if (child->lasting && child->report_size == 0)
        finish(child, true);
}

static void on_exited(evutil_socket_t fd, short what, void *context)
{
    struct child *child = context;
    int status = -1;

    (void)fd, (void)what;
    waitpid(TAKE_LEAVING(child->pid, 0), &status, WNOHANG);
    if (child->reported)
        read_report(child);
    if (status == 0 || (child->lasting && child->report_size == 0))
        finish(child, true);
    else
        fail(child, "its process ended without saying why");
    child_free(child);
}

static void on_deadline(void *context)
{
    struct child *child = context;

    if (child->pid)
        kill(child->pid, SIGKILL);
    fail(child, "it did not finish in time");
    if (!child->pid)
        child_free(child);
}

static void cancel(struct job *job)
{
    struct child *child = (struct child *)job;

    child->done = NULL;
    if (child->pid)
        kill(child->pid, SIGKILL);
}

/* libc refuses to touch its own two signals, which a parent can still have left ignored. */
static void reset_signals(void)
{
    static const uint64_t default_action[4];

    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, (size_t)NSIG / 8);
}

static _Noreturn void run(const struct child_options *options, int report)
{
    reset_signals();
    setsid();
    dup2(report, STDOUT_FILENO);
    dup2(report, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);

    struct error *error = options->work(options->argument);

    if (error)
        dprintf(STDERR_FILENO, "%s", error->message);
    _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* As fork(). Going around libc is safe because the daemon has one thread. */
static pid_t fork_isolated(void)
{
    unsigned long flags = CLONE_NEWNS | CLONE_NEWPID | (geteuid() == 0 ? 0 : CLONE_NEWUSER);

    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

static struct event *watch(struct event_base *base, int fd, event_callback_fn ready, void *context)
{
    struct event *event = xcheck(event_new(base, fd, EV_READ | EV_PERSIST, ready, context));

    event_add(event, NULL);
    return event;
}

/* Returns an errno, or 0. */
static int spawn(struct event_base *base, struct child *child, const struct child_options *options)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return errno;
    child->reported = watch(base, ends[0], on_reported, child);

    AUTO_CLOSE int report = ends[1];
    pid_t pid = options->isolated ? fork_isolated() : fork();

    if (pid < 0)
        return errno;
    if (pid == 0)
        run(options, report);

    int process = (int)syscall(SYS_pidfd_open, pid, 0);

    if (process < 0) {
        int number = errno;

        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return number;
    }
    child->pid = pid;
    child->exited = watch(base, process, on_exited, child);
    return 0;
}

struct job *child_start(struct children *children, const struct child_options *options,
                        child_done_fn *done, void *context)
{
    struct child *child = xmalloc(sizeof(*child));

    *child = (struct child){
        .job = {cancel},
        .lasting = options->lasting,
        .deadline = timer_new(children->base, on_deadline, child),
        .done = done,
        .context = context,
    };
    LIST_INSERT_HEAD(&children->all, child, siblings);

    int number = spawn(children->base, child, options);

    if (number) {
        unwatch(&child->reported);
        child->report_size =
            (size_t)snprintf(child->report, sizeof(child->report), "cannot start a process%s: %s",
                             options->isolated ? " in new namespaces" : "", strerror(number));
    }
    timer_set(child->deadline, number ? 0 : options->seconds);
    return &child->job;
}

struct children *children_new(struct event_base *base)
{
    struct children *children = xcalloc(1, sizeof(*children));

    children->base = base;
    return children;
}

void children_free(struct children *children)
{
    for (struct child *child = LIST_FIRST(&children->all), *next; child; child = next) {
        next = LIST_NEXT(child, siblings);
        child_free(child);
    }
    free(children);
}
