/*
 * Callbacks only record what happened, and wake advance(). That alone moves a sandbox from state to
 * state, and then serves the holds.
 */
#include "daemon/sandbox/sandbox.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/alarm.h"
#include "daemon/log.h"
#include "daemon/sandbox/env.h"
#include "daemon/sandbox/failure.h"
#include "protocol/message.h"

/* How long calls in flight wait to learn why the stream to their guest ended. */
#define VERDICT_SECONDS 5.0
/* How long a guest may take over `env`, before the request is cancelled to see if it still lives.
 */
#define ENV_SECONDS 5.0
/* How long cancelled calls may take to collect their last output, before the removal. */
#define DRAIN_SECONDS 1.0

struct sandbox {
    const struct sandbox_site *site;
    struct lease lease;
    struct container *container;
    struct holds holds;
    void (*changed)(void *context);
    void *context;

    enum sandbox_state state;
    struct sandbox_origin origin;
    bool recorded; /* a `create` has confirmed it, with this container */
    bool reviving;
    bool env_changed;
    uint64_t connection;
    double last_used_at;
    struct alarm *expiry;

    /* The present state's work, and its outcome. */
    struct backend_job *lookup;
    const struct image *image;
    struct stream *stream;
    struct alarm *timer;
    struct alarm *advance;
    bool finished;
    bool timed_out;

    struct error *loss;
    struct error *failure; /* why it could not be made */
    char *ending;
    bool expired;
};

static void wake(void *context)
{
    struct sandbox *sandbox = context;

    alarm_wake(sandbox->advance);
}

static void finish(struct sandbox *sandbox)
{
    sandbox->finished = true;
    wake(sandbox);
}

static void forget_record(struct sandbox *sandbox)
{
    if (sandbox->recorded)
        store_forget(sandbox->site->store, container_info(sandbox->container)->name);
    sandbox->recorded = false;
}

void sandbox_end(struct sandbox *sandbox, const char *why)
{
    if (sandbox_obstacle(sandbox))
        container_remove(sandbox->container);
    if (sandbox->ending)
        return;
    log_info("task \"%s\" of uid %u %s", sandbox->lease.task_id, sandbox->lease.owner, why);
    sandbox->ending = xstrdup(why);
    forget_record(sandbox);
    sandbox->changed(sandbox->context);
    wake(sandbox);
}

/* Takes `error`, which its creates are told once nothing is left of the sandbox. */
static void fail(struct sandbox *sandbox, struct error *error)
{
    AUTO_FREE char *why = xasprintf("could not be created: %s", error->message);

    if (sandbox->ending)
        error_free(error);
    else
        sandbox->failure = error;
    sandbox_end(sandbox, why);
}

/* Callbacks. */

static void on_progress(void *context, struct bytes text)
{
    struct sandbox *sandbox = context;

    holds_tell_progress(&sandbox->holds, text);
}

static void on_image(void *context, const struct error *error, const struct image *image)
{
    struct sandbox *sandbox = context;

    sandbox->lookup = NULL;
    if (error) {
        fail(sandbox, error_copy(error));
        return;
    }
    image_unref(sandbox->image);
    sandbox->image = image_ref(image);
    finish(sandbox);
}

static void on_env_result(void *context, struct bytes result)
{
    struct sandbox *sandbox = context;
    json_auto_t *recalled = env_from_result(result);

    /* A guest that could not do it is asked again when the timer runs out. */
    if (message_has(result, FIELD_FAILURE))
        return;
    env_fill(&sandbox->lease.settings, recalled);
    finish(sandbox);
}

static void on_timer(void *context)
{
    struct sandbox *sandbox = context;

    sandbox->timed_out = true;
    wake(sandbox);
}

static void on_hold_dropped(void *context, enum hold_kind kind)
{
    struct sandbox *sandbox = context;

    if (kind == HOLD_USE)
        sandbox->last_used_at = alarm_wall_clock();
    if (sandbox->state != SANDBOX_READY)
        wake(sandbox);
}

/* Seconds until `timeout` has passed since `start`. */
static double time_left(double start, double timeout, double now)
{
    return timeout > 0 ? start + timeout - now : INFINITY;
}

/* Use does not set this alarm anew: it rings at the earliest possible time, and looks again. */
static void on_expiry(void *context)
{
    struct sandbox *sandbox = context;
    const struct settings *settings = sandbox->lease.settings;
    const size_t *holds = sandbox->holds.count_of;
    double now = alarm_wall_clock();
    double used = holds[HOLD_CREATE] + holds[HOLD_USE] > 0 ? now : sandbox->last_used_at;
    double idle = time_left(used, settings->idle_timeout, now);
    double life = time_left(sandbox->lease.created_at, settings->max_lifetime, now);

    if (sandbox->ending || isinf(fmin(idle, life)))
        return;
    if (fmin(idle, life) > 0) {
        alarm_set(sandbox->expiry, fmax(fmin(idle, life), 0.01));
        return;
    }
    AUTO_FREE char *why =
        life <= 0 ? xasprintf("expired at its max_lifetime of %g s", settings->max_lifetime)
                  : xasprintf("expired after its idle_timeout of %g s", settings->idle_timeout);
    sandbox->expired = true;
    sandbox_end(sandbox, why);
}

/* The work of each state. */

static void acquire_container(struct sandbox *sandbox)
{
    const struct sandbox_site *site = sandbox->site;

    sandbox->container = warm_take(site->warm, sandbox->image, sandbox->lease.settings);
    sandbox->origin = (struct sandbox_origin){.created = true, .warm = sandbox->container != NULL};
    if (!sandbox->container)
        sandbox->container =
            container_create(site->fleet, sandbox->image, sandbox->lease.settings, false);
    container_watch(sandbox->container, wake, sandbox);
}

static void ask_guest(struct sandbox *sandbox, enum operation operation, const json_t *variables)
{
    static const struct stream_handler handler = {.finished = on_env_result};
    AUTO_BUFFER struct buffer request = {0};

    message_put_number(&request, FIELD_OPERATION, operation);
    env_put(&request, variables);
    sandbox->stream = stream_open(container_channel(sandbox->container), buffer_bytes(&request),
                                  &handler, sandbox);
    alarm_set(sandbox->timer, ENV_SECONDS);
}

static void cancel_calls(struct sandbox *sandbox)
{
    AUTO_ERROR struct error *error = error_new(ERROR_CANCELLED, "the task %s", sandbox->ending);

    if (!sandbox->failure)
        holds_fail_waiting(&sandbox->holds, error, NULL);
    if (sandbox->state == SANDBOX_DRAINING)
        holds_tell_ending(&sandbox->holds);
    else
        holds_fail_active(&sandbox->holds, error);
}

static void report_failure(struct sandbox *sandbox)
{
    AUTO_ERROR struct error *others =
        error_new(ERROR_TASK_NOT_FOUND, "the task %s", sandbox->ending);

    holds_fail_waiting(&sandbox->holds, sandbox->failure ? sandbox->failure : others, others);
}

static void begin_work(struct sandbox *sandbox)
{
    struct backend *backend = fleet_backend(sandbox->site->fleet);

    switch (sandbox->state) {
    case SANDBOX_FINDING:
        sandbox->lookup = backend->ops->find_image(backend, sandbox->lease.settings, on_progress,
                                                   on_image, sandbox);
        break;
    case SANDBOX_AWAITING:
        if (!sandbox->container)
            acquire_container(sandbox);
        if (!TAILQ_EMPTY(&sandbox->holds.active))
            alarm_set(sandbox->timer, VERDICT_SECONDS);
        break;
    case SANDBOX_RECALLING:
        ask_guest(sandbox, OPERATION_GET_ENV, NULL);
        break;
    case SANDBOX_LEASING:
        sandbox->env_changed = false;
        ask_guest(sandbox, OPERATION_SET_ENV, sandbox->lease.settings->env);
        break;
    case SANDBOX_DRAINING:
        alarm_set(sandbox->timer, DRAIN_SECONDS);
        cancel_calls(sandbox);
        break;
    case SANDBOX_REMOVING:
        cancel_calls(sandbox);
        if (sandbox->container)
            container_remove(sandbox->container);
        break;
    case SANDBOX_GONE:
        report_failure(sandbox);
        break;
    default:
        break;
    }
}

/* Returns true, for the steps below to return in turn. */
static bool set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    backend_cancel(TAKE(sandbox->lookup));
    stream_free(TAKE(sandbox->stream));
    alarm_clear(sandbox->timer);
    sandbox->finished = sandbox->timed_out = false;
    sandbox->state = state;

    begin_work(sandbox);
    sandbox->changed(sandbox->context);
    return true;
}

/* Steps. Each returns true if it changed anything. */

static bool start_over(struct sandbox *sandbox)
{
    forget_record(sandbox);
    warm_discard(sandbox->site->warm, TAKE(sandbox->container));
    sandbox->reviving = false;
    return set_state(sandbox, SANDBOX_FINDING);
}

static bool lose_container(struct sandbox *sandbox)
{
    const struct error *error = container_error(sandbox->container);
    const char *cause = failure_cause(error);

    if (sandbox->reviving ? cause && strcmp(cause, "removed") == 0
                          : !sandbox->recorded && sandbox->origin.warm)
        return start_over(sandbox);
    if (!sandbox->recorded) {
        fail(sandbox, error_copy(error));
        return true;
    }
    log_warning("task \"%s\" of uid %u: %s", sandbox->lease.task_id, sandbox->lease.owner,
                error->message);
    error_free(sandbox->loss);
    sandbox->loss = cause ? error_copy(error) : failure_of_sandbox("died", error->message);
    sandbox->reviving = false;
    sandbox->origin = (struct sandbox_origin){0};
    set_state(sandbox, SANDBOX_LOST);
    holds_fail_active(&sandbox->holds, sandbox->loss);
    holds_fail_waiting(&sandbox->holds, error, sandbox->loss);
    return true;
}

static void fail_interrupted_calls(struct sandbox *sandbox)
{
    if (TAILQ_EMPTY(&sandbox->holds.active))
        return;

    AUTO_ERROR struct error *error =
        error_new(ERROR_ENGINE_UNAVAILABLE, "the engine dropped the stream to the sandbox during "
                                            "this call, which may have done some of its work");
    error->retryable = false;
    holds_fail_active(&sandbox->holds, error);
}

static bool step_awaiting(struct sandbox *sandbox)
{
    enum container_state state = container_state(sandbox->container);

    if (state == CONTAINER_LOST)
        return lose_container(sandbox);
    if (state == CONTAINER_READY || state == CONTAINER_DETACHED || sandbox->timed_out)
        fail_interrupted_calls(sandbox);
    if (state == CONTAINER_DETACHED) {
        AUTO_ERROR struct error *error = error_copy(container_error(sandbox->container));

        holds_fail_waiting(&sandbox->holds, error, NULL);
        sandbox->changed(sandbox->context);
    }
    if (state != CONTAINER_READY)
        return false;

    AUTO_FREE char *unknown = env_unknown_names(sandbox->lease.settings);
    return set_state(sandbox, unknown ? SANDBOX_RECALLING : SANDBOX_LEASING);
}

static bool become_ready(struct sandbox *sandbox)
{
    const struct container_info *info = container_info(sandbox->container);
    struct lease *lease = &sandbox->lease;

    if (!sandbox->recorded) {
        lease->created_at = sandbox->last_used_at = alarm_wall_clock();

        struct error *error = store_save(sandbox->site->store, lease, info);
        if (error) {
            fail(sandbox, error);
            return true;
        }
        sandbox->recorded = true;
        alarm_wake(sandbox->expiry);
        log_info("task \"%s\" of uid %u was created, in %s", lease->task_id, lease->owner,
                 info->name);
    } else if (sandbox->reviving) {
        log_info("task \"%s\" of uid %u was revived", lease->task_id, lease->owner);
    }
    sandbox->reviving = false;
    return set_state(sandbox, SANDBOX_READY);
}

static bool step_attached(struct sandbox *sandbox)
{
    if (container_state(sandbox->container) != CONTAINER_READY)
        return set_state(sandbox, SANDBOX_AWAITING);
    if (sandbox->state == SANDBOX_READY)
        return sandbox->env_changed ? set_state(sandbox, SANDBOX_LEASING)
                                    : holds_grant_next(&sandbox->holds, sandbox);
    if (sandbox->finished)
        return sandbox->state == SANDBOX_RECALLING ? set_state(sandbox, SANDBOX_LEASING)
                                                   : become_ready(sandbox);
    return sandbox->timed_out && set_state(sandbox, sandbox->state);
}

static bool step_lost(struct sandbox *sandbox)
{
    if (sandbox->reviving) {
        sandbox->origin = (struct sandbox_origin){.revived = true};
        container_recover(sandbox->container);
        return set_state(sandbox, SANDBOX_AWAITING);
    }
    if (TAILQ_EMPTY(&sandbox->holds.waiting))
        return false;
    holds_fail_waiting(&sandbox->holds, sandbox->loss, NULL);
    return true;
}

static bool step_removing(struct sandbox *sandbox)
{
    enum container_state state =
        sandbox->container ? container_state(sandbox->container) : CONTAINER_GONE;

    if (state == CONTAINER_GONE)
        return set_state(sandbox, SANDBOX_GONE);
    if (state == CONTAINER_STUCK) {
        report_failure(sandbox);
        sandbox->changed(sandbox->context);
    }
    return false;
}

static bool step(struct sandbox *sandbox)
{
    if (!sandbox->ending && !sandbox->recorded && sandbox->holds.count_of[HOLD_CREATE] == 0)
        fail(sandbox, error_new(ERROR_CANCELLED, "its create was cancelled"));
    if (sandbox->ending && sandbox->state < SANDBOX_DRAINING)
        return set_state(sandbox, SANDBOX_DRAINING);

    switch (sandbox->state) {
    case SANDBOX_QUEUED:
        return sandbox->finished && set_state(sandbox, SANDBOX_FINDING);
    case SANDBOX_FINDING:
        return sandbox->finished && set_state(sandbox, SANDBOX_PARKED);
    case SANDBOX_PARKED:
        return sandbox->finished && set_state(sandbox, SANDBOX_AWAITING);
    case SANDBOX_AWAITING:
        return step_awaiting(sandbox);
    case SANDBOX_RECALLING:
    case SANDBOX_LEASING:
    case SANDBOX_READY:
        return step_attached(sandbox);
    case SANDBOX_LOST:
        return step_lost(sandbox);
    case SANDBOX_DRAINING:
        return (sandbox->timed_out || TAILQ_EMPTY(&sandbox->holds.active)) &&
               set_state(sandbox, SANDBOX_REMOVING);
    case SANDBOX_REMOVING:
        return step_removing(sandbox);
    default:
        return false;
    }
}

static void advance(void *context)
{
    while (step(context))
        continue;
}

/* Making and freeing. */

struct sandbox *sandbox_new(const struct sandbox_site *site, struct lease *lease,
                            void (*changed)(void *context), void *context)
{
    struct event_base *base = fleet_base(site->fleet);
    struct sandbox *sandbox = xmalloc(sizeof(*sandbox));

    *sandbox = (struct sandbox){
        .site = site,
        .lease = TAKE_LEAVING(*lease, (struct lease){0}),
        .changed = changed,
        .context = context,
        .last_used_at = alarm_wall_clock(),
        .expiry = alarm_new(base, on_expiry, sandbox),
        .timer = alarm_new(base, on_timer, sandbox),
        .advance = alarm_new(base, advance, sandbox),
    };
    holds_init(&sandbox->holds, on_hold_dropped, sandbox);
    return sandbox;
}

struct sandbox *sandbox_adopt(const struct sandbox_site *site, struct lease *lease,
                              struct container_info *info, void (*changed)(void *context),
                              void *context)
{
    struct sandbox *sandbox = sandbox_new(site, lease, changed, context);

    sandbox->container = container_adopt(site->fleet, info);
    container_watch(sandbox->container, wake, sandbox);
    sandbox->recorded = true;
    sandbox->state = SANDBOX_AWAITING;
    alarm_wake(sandbox->expiry);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    backend_cancel(sandbox->lookup);
    container_free(sandbox->container);
    stream_free(sandbox->stream);
    image_unref(sandbox->image);
    alarm_free(sandbox->expiry);
    alarm_free(sandbox->timer);
    alarm_free(sandbox->advance);
    error_free(sandbox->loss);
    error_free(sandbox->failure);
    free(sandbox->ending);
    lease_clear(&sandbox->lease);
    free(sandbox);
}

/* Requests, and what can be read. */

void sandbox_proceed(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_QUEUED || sandbox->state == SANDBOX_PARKED)
        finish(sandbox);
}

struct hold *sandbox_hold(struct sandbox *sandbox, enum hold_kind kind,
                          const struct hold_handler *handler, void *context)
{
    if (sandbox->container && container_state(sandbox->container) == CONTAINER_DETACHED)
        container_recover(sandbox->container);
    if (kind != HOLD_LOOK)
        sandbox->last_used_at = alarm_wall_clock();
    wake(sandbox);
    return holds_add(&sandbox->holds, kind, handler, context);
}

void sandbox_renew(struct sandbox *sandbox, const json_t *env)
{
    /* A guest that still runs knows the true values: the offer must be compared with those. */
    if (sandbox->state == SANDBOX_READY || sandbox->state == SANDBOX_LOST)
        sandbox->env_changed |= env_fill(&sandbox->lease.settings, env);
    sandbox->reviving |= sandbox->state == SANDBOX_LOST;
    wake(sandbox);
}

struct sandbox_origin sandbox_claim_origin(struct sandbox *sandbox)
{
    return TAKE_LEAVING(sandbox->origin, (struct sandbox_origin){0});
}

void sandbox_set_connection(struct sandbox *sandbox, uint64_t connection)
{
    sandbox->connection = connection;
}

uint64_t sandbox_connection(const struct sandbox *sandbox)
{
    return sandbox->connection;
}

const char *sandbox_ending(const struct sandbox *sandbox)
{
    return sandbox->ending;
}

const struct error *sandbox_obstacle(const struct sandbox *sandbox)
{
    const struct container *container = sandbox->container;

    return container && container_state(container) == CONTAINER_STUCK ? container_error(container)
                                                                      : NULL;
}

bool sandbox_has_expired(const struct sandbox *sandbox)
{
    return sandbox->expired;
}

enum sandbox_state sandbox_state(const struct sandbox *sandbox)
{
    return sandbox->state;
}

const struct lease *sandbox_lease(const struct sandbox *sandbox)
{
    return &sandbox->lease;
}

double sandbox_last_used_at(const struct sandbox *sandbox)
{
    return sandbox->last_used_at;
}

const struct container *sandbox_container(const struct sandbox *sandbox)
{
    return sandbox->container;
}

const struct error *sandbox_loss(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_LOST ? sandbox->loss : NULL;
}
