#include "daemon/guest/process/worker_pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/guest/base/failure.h"
#include "daemon/guest/process/spawner.h"
#include "daemon/guest/system/procfs.h"

/* Idle workers count against the sandbox's `pids`, so more than two are kept only in a burst. */
#define MAX_IDLE 16
#define RESTING_IDLE 2
#define REST_DELAY (500 * MILLISECOND)
/* A spare must not take the last processes from the command that it was started behind. */
#define PIDS_NEEDED_FOR_SPARE 8
#define REAPS_PER_TURN 256

struct crew {
    struct loop *loop;
    const struct cgroup *cgroup;
    struct spawner *spawner;
    struct killer *killer;

    struct list workers;
    struct list idle; /* the last used first */
    size_t idle_count;
    struct timer rest;
    struct step add_spare;

    struct watch child_signals;
    struct step reap;
    uint8_t *packet;
};

struct worker {
    struct crew *crew;
    struct list link;
    struct list idle_link;
    struct watch socket;    /* closed once the worker is of no further use */
    struct buffer identity; /* empty until an order binds it */
    struct worker_state state;
    loop_fn *changed; /* NULL unless it is hired */
    void *context;
};

static void leave_idle(struct worker *worker)
{
    if (list_linked(&worker->idle_link))
        worker->crew->idle_count--;
    list_remove(&worker->idle_link);
}

/* A worker exits when its socket is closed. */
static void dismiss(struct worker *worker)
{
    leave_idle(worker);
    loop_close(worker->crew->loop, &worker->socket);
}

static void trim_idle(struct crew *crew, size_t count)
{
    while (crew->idle_count > count)
        dismiss(LIST_ITEM(crew->idle.previous, struct worker, idle_link));
}

static void on_rest(void *context)
{
    trim_idle(context, RESTING_IDLE);
}

void crew_dismiss_idle(struct crew *crew)
{
    trim_idle(crew, 0);
}

static void enter_idle(struct worker *worker)
{
    struct crew *crew = worker->crew;

    list_prepend(&crew->idle, &worker->idle_link);
    crew->idle_count++;
    trim_idle(crew, MAX_IDLE);
    if (crew->idle_count > RESTING_IDLE)
        loop_set_timer(crew->loop, &crew->rest, loop_now() + REST_DELAY);
}

static void free_worker(struct worker *worker)
{
    dismiss(worker);
    list_remove(&worker->link);
    slate_unmap(worker->state.slate);
    buffer_clear(&worker->state.reply);
    buffer_clear(&worker->identity);
    free(worker);
}

/* Acts on a change of state. The worker may be gone afterwards. */
static void settle(struct worker *worker)
{
    bool reusable = worker->socket.fd >= 0 && (worker->state.reports & REPORT_EMPTY);

    if (worker->changed)
        worker->changed(worker->context);
    else if (worker->state.dead)
        free_worker(worker);
    else if (reusable && !list_linked(&worker->idle_link))
        enter_idle(worker);
}

/* False if there was none. */
static bool take_report(struct worker *worker)
{
    struct bytes reply;
    int reports = order_receive_report(worker->socket.fd, worker->crew->packet, &reply);

    if (reports < 0)
        dismiss(worker);
    if (reports <= 0)
        return false;
    if (reports & REPORT_REPLY & ~worker->state.reports)
        buffer_append(&worker->state.reply, reply.data, reply.size);
    worker->state.reports |= (unsigned)reports;
    return true;
}

static void on_report(void *context)
{
    if (take_report(context))
        settle(context);
}

static struct worker *spawn(struct crew *crew)
{
    struct spawned spawned;

    if (!spawner_spawn(crew->spawner, &spawned))
        return NULL;

    struct worker *worker = xmalloc(sizeof(*worker));
    *worker = (struct worker){
        .crew = crew,
        .socket = {on_report, worker, spawned.socket},
        .state = {spawned.slate, {spawned.pid, spawned.tag}},
    };
    list_append(&crew->workers, &worker->link);
    if (loop_watch(crew->loop, &worker->socket, EPOLLIN))
        return worker;
    dismiss(worker);
    return NULL;
}

/* With a spare, the next call works even if this one leaves the sandbox at its `pids` limit. */
static void add_spare(void *context)
{
    struct crew *crew = context;
    struct worker *spare =
        cgroup_pids_left(crew->cgroup) >= PIDS_NEEDED_FOR_SPARE ? spawn(crew) : NULL;

    if (spare)
        enter_idle(spare);
}

static struct worker *find_idle(struct crew *crew, struct bytes identity)
{
    struct worker *unbound = NULL;

    LIST_FOREACH(worker, &crew->idle, struct worker, idle_link) {
        if (worker->identity.size == 0)
            unbound = worker;
        else if (bytes_equal(buffer_bytes(&worker->identity), identity))
            return worker;
    }
    return unbound;
}

static struct worker *take_worker(struct crew *crew, struct bytes identity)
{
    struct worker *worker = find_idle(crew, identity);

    if (!worker && !(worker = spawn(crew)))
        return NULL;
    leave_idle(worker);
    if (worker->identity.size == 0)
        buffer_append(&worker->identity, identity.data, identity.size);
    if (identity.size > 0 && !find_idle(crew, identity))
        loop_defer(crew->loop, &crew->add_spare);
    return worker;
}

struct worker *crew_hire(struct crew *crew, const struct order *order, loop_fn *changed,
                         void *context)
{
    struct bytes message = buffer_bytes(&order->message);
    struct bytes identity;

    if (!message_next_bytes(&message, ORDER_IDENTITY, &identity))
        identity = (struct bytes){0};

    struct worker *worker = take_worker(crew, identity);
    if (!worker)
        return NULL;
    slate_wipe(worker->state.slate);
    worker->state.reports = 0;
    worker->state.tree.started = procfs_now();

    /* One that has just been killed is hired all the same: its death is reported like any other. */
    if (!order_send(worker->socket.fd, order) && errno != EPIPE && errno != ECONNRESET) {
        dismiss(worker);
        return NULL;
    }
    worker->changed = changed;
    worker->context = context;
    return worker;
}

void crew_release(struct worker *worker)
{
    worker->changed = NULL;
    buffer_clear(&worker->state.reply);
    settle(worker);
}

const struct worker_state *crew_state(const struct worker *worker)
{
    return &worker->state;
}

void crew_grant(struct worker *worker, uint64_t size)
{
    struct order answer = ORDER_INIT(ORDER_GRANT);

    worker->state.reports &= ~(unsigned)REPORT_CLAIM;
    message_put_number(&answer.message, FIELD_SIZE, size);
    if (!order_send(worker->socket.fd, &answer))
        crew_kill(worker);
    order_clear(&answer);
}

bool crew_has_commands(const struct crew *crew)
{
    LIST_FOREACH(worker, &crew->workers, struct worker, link)
        if (!list_linked(&worker->idle_link))
            return true;
    return killer_finds_any(crew->killer);
}

void crew_kill(struct worker *worker)
{
    if (!worker->state.dead)
        kill(worker->state.tree.worker, SIGKILL);
    dismiss(worker);
}

static struct worker *find_by_pid(struct crew *crew, pid_t pid)
{
    LIST_FOREACH(worker, &crew->workers, struct worker, link)
        if (!worker->state.dead && worker->state.tree.worker == pid)
            return worker;
    return NULL;
}

static bool is_worker(void *context, pid_t pid)
{
    return find_by_pid(context, pid) != NULL;
}

static void bury_worker(struct worker *worker)
{
    while (worker->socket.fd >= 0 && take_report(worker))
        continue;
    dismiss(worker);
    worker->state.dead = true;
    settle(worker);
}

static void bury_stray(struct crew *crew, const siginfo_t *child, const struct rusage *usage)
{
    LIST_FOREACH(worker, &crew->workers, struct worker, link) {
        struct slate *slate = worker->state.slate;

        if (worker->changed && slate->command == child->si_pid && !slate_has_exit(slate)) {
            slate->reaped = *child;
            slate_add_usage(slate, usage);
            settle(worker);
            return;
        }
    }
}

static void reap(void *context)
{
    struct crew *crew = context;

    for (int i = 0; i < REAPS_PER_TURN; i++) {
        siginfo_t child = {0};
        struct rusage usage;

        if (slate_wait(&child, WNOHANG | WSTOPPED, &usage) < 0 || child.si_pid == 0)
            return;

        struct worker *worker = find_by_pid(crew, child.si_pid);
        bool stopped = child.si_code == CLD_STOPPED || child.si_code == CLD_TRAPPED;
        if (worker && stopped)
            kill(child.si_pid, SIGCONT);
        else if (worker)
            bury_worker(worker);
        else if (!stopped)
            bury_stray(crew, &child, &usage);
    }
    loop_defer(crew->loop, &crew->reap);
}

static void on_child_signal(void *context)
{
    struct crew *crew = context;
    struct signalfd_siginfo signal;

    if (read(crew->child_signals.fd, &signal, sizeof(signal)) > 0)
        reap(crew);
}

static void watch_children(struct crew *crew)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    crew->child_signals =
        (struct watch){on_child_signal, crew, signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (!loop_watch(crew->loop, &crew->child_signals, EPOLLIN))
        failure_fatal("cannot watch for children");
}

struct crew *crew_new(struct loop *loop, const struct cgroup *cgroup)
{
    struct crew *crew = xmalloc(sizeof(*crew));

    *crew = (struct crew){
        .loop = loop,
        .cgroup = cgroup,
        .spawner = spawner_new(),
        .killer = killer_new(loop, is_worker, crew),
        .rest = {on_rest, crew},
        .add_spare = {add_spare, crew},
        .reap = {reap, crew},
        .packet = xmalloc(ORDER_MAX_PACKET),
    };
    list_init(&crew->workers);
    list_init(&crew->idle);
    watch_children(crew);
    return crew;
}

struct killer *crew_killer(const struct crew *crew)
{
    return crew->killer;
}
