#include "daemon/state/lease.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double time_left(double start, double timeout, double now)
{
    return timeout > 0 ? start + timeout - now : INFINITY;
}

double lease_ttl_end(const struct lease *lease)
{
    double ttl = lease->settings->ttl;

    return ttl > 0 && !lease->parking ? fmax(lease->created_at, lease->renewed_at) + ttl : INFINITY;
}

double lease_deadline(const struct lease *lease)
{
    double most = lease->settings->max_lifetime;

    return fmin(lease_ttl_end(lease), most > 0 ? lease->created_at + most : INFINITY);
}

double lease_time_left(const struct lease *lease, double last_used_at, double now, char **why)
{
    const struct settings *settings = lease->settings;
    double idle = time_left(last_used_at, settings->idle_timeout, now);
    double life = time_left(lease->created_at, settings->max_lifetime, now);
    double ttl = strcmp(settings->on_ttl, "remove") == 0 ? lease_ttl_end(lease) - now : INFINITY;

    if (life <= 0)
        *why = xasprintf("expired at its max_lifetime of %g s", settings->max_lifetime);
    else if (ttl <= 0)
        *why = xasprintf("expired after its ttl of %g s", settings->ttl);
    else if (idle <= 0)
        *why = xasprintf("expired after its idle_timeout of %g s", settings->idle_timeout);
    return fmin(idle, fmin(life, ttl));
}

const char *lease_snapshot_key(const struct lease *lease)
{
    return json_string_value(json_object_get(lease->snapshot, "key"));
}

struct lease lease_like(const struct lease *model, const char *task_id)
{
    return (struct lease){
        .owner = caller_ref(model->owner),
        .task_id = xstrdup(task_id),
        .profile = xstrdup(model->profile),
        .settings = settings_ref(model->settings),
        .warnings = json_copy(model->warnings),
        .parent = xstrdup(model->parent),
        .snapshot = json_incref(model->snapshot),
        .skips_archive = model->skips_archive,
    };
}

const char *lease_parking_name(enum parking parking)
{
    static const char *const names[] = {[PARKING_PAUSED] = "paused", [PARKING_STOPPED] = "stopped"};

    return names[parking];
}

void lease_clear(struct lease *lease)
{
    caller_unref(lease->owner);
    free(lease->task_id);
    free(lease->profile);
    free(lease->parent);
    free(lease->batch);
    settings_unref(lease->settings);
    json_decref(lease->warnings);
    json_decref(lease->snapshot);
    *lease = (struct lease){0};
}
