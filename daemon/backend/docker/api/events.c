#include "daemon/backend/docker/api/events.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/delay.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"

#define SHORTEST_PAUSE_SECONDS 0.05
#define LONGEST_PAUSE_SECONDS 1.0

struct events {
    struct event_base *base;
    struct engine *engine;
    struct job *stream; /* one of these two is set */
    struct job *pause;
    double next_pause;
    double asked_at;
    bool available;
    bool had_gap;
    const struct events_handler *handler;
    void *context;
};

static void follow(void *context);

static void announce(struct events *events)
{
    if (events->available)
        return;
    events->available = true;
    events->handler->available(events->context);
}

static void pause_following(struct events *events)
{
    if (timer_now() - events->asked_at > LONGEST_PAUSE_SECONDS)
        events->next_pause = SHORTEST_PAUSE_SECONDS;
    events->stream = NULL;
    events->had_gap = true;
    events->pause = delay_start(events->base, events->next_pause, follow, events);
    events->next_pause = fmin(2 * events->next_pause, LONGEST_PAUSE_SECONDS);
    events->handler->following(events->context, false);
}

static void on_opened(void *context)
{
    struct events *events = context;

    events->handler->following(events->context, true);
    announce(events);
    if (!events->had_gap)
        return;
    events->handler->images_changed(events->context);
    events->handler->container_changed(events->context, NULL);
}

static bool changes_container(const char *action)
{
    /* The last two are Podman's words. */
    static const char *const actions[] = {"die", "destroy", "pause", "unpause", "died", "remove"};

    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (strcmp(action, actions[i]) == 0)
            return true;
    return false;
}

static void on_event(void *context, const json_t *event)
{
    struct events *events = context;
    const json_t *attributes = json_object_get(json_object_get(event, "Actor"), "Attributes");
    const char *action = reply_string(event, "Action");

    if (strcmp(reply_string(event, "Type"), "container") != 0)
        events->handler->images_changed(events->context);
    else if (attributes && strcmp(action, "create") == 0)
        events->handler->container_appeared(events->context, attributes);
    else if (attributes && changes_container(action))
        events->handler->container_changed(events->context, attributes);
}

static void on_ended(void *context, const struct engine_reply *reply)
{
    struct events *events = context;

    pause_following(events);
    if (!reply->error) {
        /* An engine ends the stream when it stops. */
        engine_forget(events->engine);
    } else if (reply->status != 0 && !events->available) {
        /* Behind a proxy that hides the events, all else can still work. */
        log_warning("without its events, each create must ask the engine for its image: %s",
                    reply->error->message);
        announce(events);
    }
}

static void follow(void *context)
{
    struct events *events = context;
    const struct engine_request request = {
        .lane = ENGINE_WATCH,
        .method = "GET",
        .path = "/events?filters={}",
        /* A filter on the owner's label would hide the images' events too. */
        .names = {"{\"type\":[\"image\",\"container\"]}"},
        .opened = on_opened,
        .line = on_event,
    };

    events->pause = NULL;
    events->asked_at = timer_now();
    events->stream = engine_call(events->engine, &request, on_ended, events);
}

void events_interrupt(struct events *events)
{
    events->available = false;
    if (events->stream) {
        job_cancel(events->stream);
        pause_following(events);
    }
}

struct events *events_new(struct event_base *base, struct engine *engine,
                          const struct events_handler *handler, void *context)
{
    struct events *events = xmalloc(sizeof(*events));

    *events = (struct events){
        .base = base,
        .engine = engine,
        .next_pause = SHORTEST_PAUSE_SECONDS,
        .handler = handler,
        .context = context,
    };
    follow(events);
    return events;
}

void events_free(struct events *events)
{
    job_cancel(events->stream);
    job_cancel(events->pause);
    free(events);
}
