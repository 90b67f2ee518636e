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

struct errand {
    struct job job;
    struct errands *errands;
    LIST_ENTRY(errand) entry;
    pid_t pid;
    int failure; /* the errno with which it did not start */
    struct event *readable;
    struct job *deadline;
    struct buffer report;
    errand_done_fn *done;
    void *context;
};

struct errands {
    struct event_base *base;
    /* A child on a hung file system outlasts SIGKILL, so none is waited for. */
    LIST_HEAD(, errand) killed;
    struct job *reaping;
};

static void reap(void *context)
{
    struct errands *errands = context;

    for (struct errand *errand = LIST_FIRST(&errands->killed), *next; errand; errand = next) {
        next = LIST_NEXT(errand, entry);
        if (errand->pid < 0 || waitpid(errand->pid, NULL, WNOHANG) != 0) {
            LIST_REMOVE(errand, entry);
            free(errand);
        }
    }
    errands->reaping = LIST_EMPTY(&errands->killed)
                           ? NULL
                           : delay_start(errands->base, REAP_INTERVAL_SECONDS, reap, errands);
}

static void errand_end(struct job *job)
{
    struct errand *errand = (struct errand *)job;
    struct errands *errands = errand->errands;

    if (errand->pid > 0) {
        int fd = event_get_fd(errand->readable);

        kill(-errand->pid, SIGKILL);
        event_free(errand->readable);
        close(fd);
    }
    job_cancel(errand->deadline);
    buffer_clear(&errand->report);
    LIST_INSERT_HEAD(&errands->killed, errand, entry);
    if (!errands->reaping)
        reap(errands);
}

static void finish(struct errand *errand, const struct error *error, const json_t *result)
{
    errand->done(errand->context, error, result);
    errand_end(&errand->job);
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
    struct errand *errand = context;
    ssize_t size = read(fd, buffer_reserve(&errand->report, READ_SIZE), READ_SIZE);

    (void)what;
    if (size > 0 && (errand->report.size += (size_t)size) <= MAX_REPORT)
        return;
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;

    json_auto_t *report = reply_parse(buffer_bytes(&errand->report));
    AUTO_ERROR struct error *error = error_of(report);

    finish(errand, error, json_object_get(report, "result"));
}

static void on_deadline(void *context)
{
    struct errand *errand = context;
    AUTO_ERROR struct error *error =
        errand->failure ? error_new(ERROR_CAPACITY, "the daemon cannot start a process: %s",
                                    strerror(errand->failure))
                        : error_new(ERROR_DEADLINE_EXCEEDED, "it took too long");

    errand->deadline = NULL;
    finish(errand, error, NULL);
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

static _Noreturn void run_child(const struct errand_order *order, int report_fd)
{
    if (!leave_daemon(order->output, report_fd))
        _exit(EXIT_FAILURE);

    json_t *result = NULL;
    const struct error *error = order->work(order->argument, &result);
    const json_t *report = error ? json_pack("{si ss sO*}", "kind", error->kind, "message",
                                             error->message, "data", error->data)
                                 : json_pack("{so*}", "result", result);

    _exit(json_dumpfd(report, REPORT_FD, JSON_COMPACT) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Returns an errno, or 0. */
static int start_child(struct errand *errand, const struct errand_order *order)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno;

    AUTO_CLOSE int reading = ends[0];
    AUTO_CLOSE int writing = ends[1];

    if (fcntl(reading, F_SETFL, O_NONBLOCK) < 0 || (errand->pid = fork()) < 0)
        return errno;
    if (errand->pid == 0)
        run_child(order, writing);
    /* Here too, so that the group exists before a cancel can come. */
    setpgid(errand->pid, errand->pid);
    errand->readable = xcheck(event_new(errand->errands->base, TAKE_FD(reading),
                                        EV_READ | EV_PERSIST, on_readable, errand));
    event_add(errand->readable, NULL);
    return 0;
}

struct job *errand_start(struct errands *errands, const struct errand_order *order,
                         errand_done_fn *done, void *context)
{
    struct errand *errand = xmalloc(sizeof(*errand));

    *errand = (struct errand){
        .job = {errand_end}, .errands = errands, .pid = -1, .done = done, .context = context};
    errand->failure = start_child(errand, order);
    if (errand->failure || order->seconds > 0)
        errand->deadline =
            delay_start(errands->base, errand->failure ? 0 : order->seconds, on_deadline, errand);
    return &errand->job;
}

struct errands *errands_new(struct event_base *base)
{
    struct errands *errands = xmalloc(sizeof(*errands));

    *errands = (struct errands){.base = base};
    return errands;
}

void errands_free(struct errands *errands)
{
    for (struct errand *errand = LIST_FIRST(&errands->killed), *next; errand; errand = next) {
        next = LIST_NEXT(errand, entry);
        free(errand);
    }
    job_cancel(errands->reaping);
    free(errands);
}
