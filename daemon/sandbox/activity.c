#include "daemon/sandbox/activity.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/container/failure.h"
#include "daemon/sandbox/description.h"
#include "daemon/sandbox/sandbox_private.h"
#include "protocol/message.h"

/* A guest answers in well under a millisecond, unless its `cpus` are spent for this tenth. */
#define USAGE_SECONDS 0.5

void activity_emit(struct sandbox *sandbox, const char *type, json_t *details)
{
    history_add(sandbox->shared->history, &sandbox->lease, type, details);
}

void activity_created(struct sandbox *sandbox)
{
    struct activity *activity = &sandbox->activity;

    activity->is_known = true;
    activity->is_adopted = false;
    activity->commands = 0;
    json_decref(TAKE(activity->carried));
    activity_emit(sandbox, "created",
                  json_pack("{ss? sb ss*}", "image", sandbox->lease.settings->image, "warm",
                            sandbox->origin.warm, "parent", sandbox->lease.parent));
}

void activity_adopted(struct sandbox *sandbox)
{
    sandbox->activity.is_known = sandbox->activity.is_adopted = true;
    sandbox->activity.spawned.has_unknown = true;
}

void activity_lost(struct sandbox *sandbox)
{
    activity_emit(sandbox, "lost", json_pack("{ss}", "cause", failure_cause(sandbox->loss)));
    spawned_end_all(sandbox, ERROR_SANDBOX_LOST);
}

/* The end. */

static void stop_asking(void *context)
{
    struct sandbox *sandbox = context;

    stream_free(TAKE(sandbox->activity.asking));
    timer_free(TAKE(sandbox->activity.patience));
    timer_wake(sandbox->advance);
}

/* What is not known of one part is not known of the whole. */
static void add_carried(json_t *figures, const json_t *carried)
{
    const json_t *cpu[] = {json_object_get(figures, "cpu"), json_object_get(carried, "cpu")};
    const json_t *peak[] = {json_object_get(figures, "peak_memory"),
                            json_object_get(carried, "peak_memory")};

    json_object_set_new(figures, "cpu",
                        json_is_real(cpu[0]) && json_is_real(cpu[1])
                            ? json_real(json_real_value(cpu[0]) + json_real_value(cpu[1]))
                            : json_null());
    json_object_set_new(
        figures, "peak_memory",
        json_is_integer(peak[0]) && json_is_integer(peak[1])
            ? json_integer(MAX(json_integer_value(peak[0]), json_integer_value(peak[1])))
            : json_null());
}

static void on_usage(void *context, struct bytes result)
{
    struct sandbox *sandbox = context;
    struct activity *activity = &sandbox->activity;

    activity->measured = description_usage(sandbox, result);
    if (activity->carried)
        add_carried(activity->measured, activity->carried);
    json_object_update_existing(activity->usage, activity->measured);
    stop_asking(sandbox);
}

static void ask_guest(struct sandbox *sandbox)
{
    static const struct stream_handler handler = {.finished = on_usage};
    struct activity *activity = &sandbox->activity;
    bool is_ready = sandbox->container && container_state(sandbox->container) == CONTAINER_READY;
    struct channel *channel = is_ready ? container_channel(sandbox->container) : NULL;
    AUTO_BUFFER struct buffer request = {0};

    /* A parked one has used nothing since it was measured. */
    if (activity->asking || (!channel && sandbox->lease.parking && sandbox->state != SANDBOX_LOST))
        return;
    json_decref(TAKE(activity->measured));
    if (!channel || channel_is_frozen(channel))
        return;
    message_put_number(&request, FIELD_OPERATION, OPERATION_USAGE);
    message_put_number(&request, FIELD_BRIEF, 1);
    if (!(activity->asking = stream_open(channel, buffer_bytes(&request), &handler, sandbox)))
        return;
    activity->patience = timer_new(sandbox->shared->registry->base, stop_asking, sandbox);
    timer_set(activity->patience, USAGE_SECONDS);
}

void activity_parking(struct sandbox *sandbox)
{
    ask_guest(sandbox);
}

void activity_stopped(struct sandbox *sandbox)
{
    struct activity *activity = &sandbox->activity;

    spawned_end_all(sandbox, ERROR_CANCELLED);
    json_decref(activity->carried);
    activity->carried = activity->measured ? json_incref(activity->measured) : json_object();
}

static void count_commands(struct activity *activity)
{
    if (!activity->is_adopted)
        json_object_set_new(activity->usage, "commands",
                            json_integer((json_int_t)activity->commands));
}

void activity_ending(struct sandbox *sandbox)
{
    struct activity *activity = &sandbox->activity;
    double lifetime = fmax(timer_wall_clock() - sandbox->lease.created_at, 0);

    activity->usage = json_pack("{sn sn sn sn}", "cpu", "peak_memory", "commands", "lifetime");
    if (!activity->is_known)
        return;
    if (sandbox->expired && !activity->cause)
        activity->cause =
            lease_deadline(&sandbox->lease) <= timer_wall_clock() ? "lifetime" : "idle";
    json_object_set_new(activity->usage, "lifetime", json_real(round(lifetime * 1e3) / 1e3));
    count_commands(activity);
    ask_guest(sandbox);
    json_object_update_existing(activity->usage, activity->measured);
}

json_t *activity_usage(const struct sandbox *sandbox)
{
    return sandbox->activity.usage;
}

void activity_removed(struct sandbox *sandbox)
{
    struct activity *activity = &sandbox->activity;

    if (!activity->is_known)
        return;
    stop_asking(sandbox);
    spawned_end_all(sandbox, ERROR_CANCELLED);
    count_commands(activity);
    activity_emit(sandbox, "removed",
                  json_pack("{ss sO}", "cause", activity->cause ? activity->cause : "cleanup",
                            "usage", activity->usage));
}

void activity_clear(struct activity *activity)
{
    spawned_clear(&activity->spawned);
    json_decref(activity->usage);
    json_decref(activity->measured);
    json_decref(activity->carried);
    stream_free(activity->asking);
    timer_free(activity->patience);
}
