#include "daemon/container/container_watch.h"

#include <stdlib.h>

#include "daemon/base/timer.h"

/* As long as a guest may take to confirm a kill. */
#define MAX_PAUSE_SECONDS 5.0
#define PAUSE_CHECK_SECONDS 1.0
#define RETRY_SECONDS 10.0

struct lookout {
    struct backend *backend;
    const char *name;
    struct fleet_watch *watch;
    struct job *question;
    struct timer *ask;
    bool on_duty;
    bool in_doubt;       /* a question is still to be asked */
    double paused_since; /* 0 unless it was last seen in a pause that is not expected */
    const struct lookout_handler *handler;
    void *context;
};

static void ask_after(struct lookout *lookout, double seconds)
{
    lookout->in_doubt = true;
    timer_set(lookout->ask, seconds);
}

static bool pause_has_lasted(struct lookout *lookout)
{
    if (lookout->handler->expects_pause(lookout->context)) {
        lookout->paused_since = 0;
        return false;
    }
    if (lookout->paused_since == 0)
        lookout->paused_since = timer_now();
    return timer_now() - lookout->paused_since >= MAX_PAUSE_SECONDS;
}

static void on_answer(void *context, const struct error *error, enum backend_condition condition)
{
    struct lookout *lookout = context;

    lookout->question = NULL;
    if (error) {
        ask_after(lookout, RETRY_SECONDS);
    } else if (condition == BACKEND_PAUSED && !pause_has_lasted(lookout)) {
        ask_after(lookout, PAUSE_CHECK_SECONDS);
    } else {
        lookout->paused_since = 0;
        timer_wake(lookout->ask);
        lookout->handler->seen(lookout->context, condition);
    }
}

static void ask(void *context)
{
    struct lookout *lookout = context;
    struct backend *backend = lookout->backend;

    if (!lookout->on_duty || !lookout->in_doubt || lookout->question)
        return;
    lookout->in_doubt = false;
    lookout->question = backend->ops->examine(backend, lookout->name, on_answer, lookout);
}

static void on_news(void *context)
{
    struct lookout *lookout = context;

    lookout->in_doubt = true;
    timer_wake(lookout->ask);
}

void lookout_set_duty(struct lookout *lookout, bool on_duty)
{
    lookout->in_doubt |= lookout->question != NULL;
    job_cancel(TAKE(lookout->question));
    lookout->on_duty = on_duty;
    lookout->paused_since = 0;
    timer_wake(lookout->ask);
}

struct lookout *lookout_new(struct fleet *fleet, const char *name,
                            const struct lookout_handler *handler, void *context)
{
    struct lookout *lookout = xmalloc(sizeof(*lookout));

    *lookout = (struct lookout){
        .backend = fleet_backend(fleet),
        .name = name,
        .watch = fleet_watch(fleet, name, on_news, lookout),
        .ask = timer_new(fleet_base(fleet), ask, lookout),
        .handler = handler,
        .context = context,
    };
    return lookout;
}

void lookout_free(struct lookout *lookout)
{
    job_cancel(lookout->question);
    fleet_watch_drop(lookout->watch);
    timer_free(lookout->ask);
    free(lookout);
}
