#include "daemon/container/container_parking.h"

#include <string.h>

#include "daemon/base/timer.h"
#include "daemon/container/container_private.h"
#include "daemon/container/failure.h"
#include "protocol/message.h"

/* Well over what a guest takes to give up on a process that does not stop. */
#define GUEST_SECONDS 60.0

static bool backend_pauses(const struct container *container)
{
    return container->registry->backend->ops->set_paused != NULL;
}

/* The work. */

/* An older guest refuses to resume, but then it has never paused either. */
static void on_guest_answered(void *context, struct bytes result)
{
    struct container *container = context;

    container_add_warnings(container, result);
    container_finish(container,
                     container->state == CONTAINER_FREEZING ? failure_from_result(result) : NULL);
}

static void ask_guest(struct container *container, enum operation operation)
{
    static const struct stream_handler handler = {.finished = on_guest_answered};
    AUTO_BUFFER struct buffer request = {0};

    message_put_number(&request, FIELD_OPERATION, operation);
    container->request =
        stream_open(container->channel, buffer_bytes(&request), &handler, container);
    if (container->request)
        timer_set(container->timer, GUEST_SECONDS);
    else
        container_finish(container, failure_of_streams());
}

static void set_paused(struct container *container, bool paused)
{
    struct backend *backend = container->registry->backend;

    container->maybe_frozen = true;
    if (container->channel)
        channel_set_frozen(container->channel, true);
    if (backend_pauses(container))
        container->job = backend->ops->set_paused(backend, container->info.name, paused,
                                                  container_finish_job, container);
    else
        ask_guest(container, paused ? OPERATION_PAUSE : OPERATION_RESUME);
}

void container_parking_begin_work(struct container *container)
{
    struct backend *backend = container->registry->backend;

    if (container->state == CONTAINER_FREEZING || container->state == CONTAINER_THAWING)
        set_paused(container, container->state == CONTAINER_FREEZING);
    else if (container->state == CONTAINER_STOPPING)
        container->job =
            backend->ops->stop(backend, container->info.name, container_finish_job, container);
    if (container->state != CONTAINER_STOPPED)
        return;
    container->opening = BACKEND_RESTART;
    container->is_restarting = true;
}

/* Transitions. */

static enum container_state after_success(struct container *container)
{
    switch (container->state) {
    case CONTAINER_FREEZING:
        return CONTAINER_FROZEN;
    case CONTAINER_FROZEN: /* somebody else has thawed it */
        return CONTAINER_FREEZING;
    case CONTAINER_THAWING:
        container->maybe_frozen = false;
        if (!container->channel)
            return CONTAINER_ATTACHING;
        channel_set_frozen(container->channel, false);
        return CONTAINER_READY;
    default:
        return CONTAINER_STOPPED;
    }
}

/* What the engine may or may not have done is tried again, and so is a thaw, which has no undo. */
static enum container_state after_failure(struct container *container)
{
    if (container->outcome->kind == ERROR_ENGINE_UNAVAILABLE ||
        container->state == CONTAINER_THAWING)
        return CONTAINER_DETACHED;
    container->parking = PARKING_NONE;
    error_free(container->refusal);
    container->refusal = TAKE(container->outcome);
    return container->state == CONTAINER_FREEZING ? CONTAINER_THAWING : CONTAINER_ATTACHING;
}

static bool after_attach(struct container *container, enum container_state *next)
{
    const char *cause = container->outcome ? failure_cause(container->outcome) : NULL;

    if (cause && strcmp(cause, "unresponsive") == 0 && container->maybe_frozen &&
        backend_pauses(container))
        *next = CONTAINER_FROZEN;
    else if (cause && strcmp(cause, "died") == 0 && container->parking == PARKING_STOPPED)
        *next = CONTAINER_STOPPED;
    else
        return false;
    error_free(TAKE(container->outcome));
    return true;
}

/* One that the engine could not start is no more lost than it was before. */
static bool after_start(struct container *container, enum container_state *next)
{
    if (!TAKE_LEAVING(container->is_restarting, false) || !container->outcome ||
        container->outcome->kind == ERROR_SANDBOX_LOST)
        return false;
    container->parking = PARKING_STOPPED;
    *next = CONTAINER_DETACHED;
    return true;
}

bool container_parking_concludes(struct container *container, enum container_state *next)
{
    switch (container->state) {
    case CONTAINER_ATTACHING:
        return after_attach(container, next);
    case CONTAINER_STARTING:
        return after_start(container, next);
    case CONTAINER_FREEZING:
    case CONTAINER_FROZEN:
    case CONTAINER_THAWING:
    case CONTAINER_STOPPING:
        /* A link that ends, or a guest that fails, is dealt with as at any other time. */
        if (container->outcome && container->outcome->kind == ERROR_SANDBOX_LOST)
            return false;
        *next = container->outcome ? after_failure(container) : after_success(container);
        return true;
    default:
        return false;
    }
}

enum container_state container_parking_next(const struct container *container)
{
    enum container_state state = container->state;

    if (state == CONTAINER_STOPPED && container->parking == PARKING_NONE)
        return CONTAINER_STARTING;
    if (state != CONTAINER_READY && state != CONTAINER_FROZEN)
        return state;
    if (container->parking == PARKING_STOPPED)
        return CONTAINER_STOPPING;
    if (container->parking == PARKING_PAUSED)
        return state == CONTAINER_READY ? CONTAINER_FREEZING : state;
    return container->maybe_frozen ? CONTAINER_THAWING : state;
}

bool container_parking_explains(struct container *container, enum backend_condition condition)
{
    if (container->state == CONTAINER_STOPPED)
        return condition != BACKEND_REMOVED;
    if (container->state != CONTAINER_FROZEN)
        return false;
    if (condition == BACKEND_RUNNING && backend_pauses(container))
        container_finish(container, NULL);
    return condition == BACKEND_RUNNING || condition == BACKEND_PAUSED;
}

enum parking container_parking(const struct container *container)
{
    return container->parking;
}

const struct error *container_refusal(const struct container *container)
{
    return container->refusal;
}
