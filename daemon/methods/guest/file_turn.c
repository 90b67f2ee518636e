#include "daemon/methods/guest/file_turn.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/timer.h"

#define SLOW_SECONDS 0.1
/* A larger `pids`, or none, counts as this. */
#define MOST_PIDS 2048
/* How many of the sandbox's `pids` there are for each call that may run. */
#define PIDS_PER_QUICK_CALL 64
#define PIDS_PER_CALL 8
#define PIDS_PER_STREAM 2

TAILQ_HEAD(turn_list, file_turn);

/* It exists while it has turns. */
struct file_queue {
    const struct sandbox *sandbox;
    bool streams;
    struct service *service;
    struct turn_list running; /* the newest first */
    struct turn_list waiting; /* the oldest first */
    size_t running_count;
    struct timer *timer; /* NULL until a turn has to wait */
};

static int compare(const void *a, const void *b)
{
    const struct file_queue *one = a, *other = b;

    if (one->sandbox != other->sandbox)
        return (uintptr_t)one->sandbox < (uintptr_t)other->sandbox ? -1 : 1;
    return one->streams - other->streams;
}

static size_t share_of_pids(const struct file_queue *queue, size_t pids_each)
{
    uint64_t pids = sandbox_lease(queue->sandbox)->settings->pids;
    size_t share = (pids == 0 || pids > MOST_PIDS ? MOST_PIDS : (size_t)pids) / pids_each;

    return MAX(share, 1);
}

static bool is_full(const struct file_queue *queue)
{
    return queue->running_count >=
           share_of_pids(queue, queue->streams ? PIDS_PER_STREAM : PIDS_PER_CALL);
}

/* How long until few enough of those that run can still be taken for quick. */
static double delay_of_next(const struct file_queue *queue)
{
    const struct file_turn *turn = TAILQ_FIRST(&queue->running);

    for (size_t i = share_of_pids(queue, PIDS_PER_QUICK_CALL); turn && i > 1; i--)
        turn = TAILQ_NEXT(turn, link);
    return turn ? turn->started + SLOW_SECONDS - timer_now() : 0;
}

static void start(struct file_queue *queue, struct file_turn *turn)
{
    turn->waits = false;
    turn->started = timer_now();
    TAILQ_INSERT_HEAD(&queue->running, turn, link);
    queue->running_count++;
}

/* One at a time, since `ready` may end any turn, and the queue with the last. */
static void start_next(void *context)
{
    struct file_queue *queue = context;
    struct file_turn *turn = TAILQ_FIRST(&queue->waiting);
    double delay = delay_of_next(queue);

    if (!turn || is_full(queue))
        return;
    if (delay > 0) {
        timer_set(queue->timer, delay);
        return;
    }
    TAILQ_REMOVE(&queue->waiting, turn, link);
    start(queue, turn);
    timer_wake(queue->timer);
    turn->ready(turn->context);
}

static struct file_queue *queue_of(struct service *service, const struct sandbox *sandbox,
                                   bool streams)
{
    const struct file_queue key = {sandbox, streams, service};
    struct file_queue **found = tfind(&key, &service->file_queues, compare);

    if (found)
        return *found;

    struct file_queue *queue = xmalloc(sizeof(*queue));
    *queue = key;
    TAILQ_INIT(&queue->running);
    TAILQ_INIT(&queue->waiting);
    xcheck(tsearch(queue, &service->file_queues, compare));
    return queue;
}

bool file_turn_take(struct service *service, const struct sandbox *sandbox, bool streams,
                    struct file_turn *turn)
{
    struct file_queue *queue = turn->queue = queue_of(service, sandbox, streams);

    if (TAILQ_EMPTY(&queue->waiting) && !is_full(queue) && delay_of_next(queue) <= 0) {
        start(queue, turn);
        return true;
    }
    turn->waits = true;
    TAILQ_INSERT_TAIL(&queue->waiting, turn, link);
    if (!queue->timer)
        queue->timer = timer_new(service->base, start_next, queue);
    timer_wake(queue->timer);
    return false;
}

void file_turn_leave(struct file_turn *turn)
{
    struct file_queue *queue = TAKE(turn->queue);

    if (!queue)
        return;

    struct turn_list *list = turn->waits ? &queue->waiting : &queue->running;
    TAILQ_REMOVE(list, turn, link);
    queue->running_count -= !turn->waits;
    turn->waits = false;
    if (!TAILQ_EMPTY(&queue->waiting)) {
        timer_wake(queue->timer);
    } else if (queue->running_count == 0) {
        tdelete(queue, &queue->service->file_queues, compare);
        timer_free(queue->timer);
        free(queue);
    }
}
