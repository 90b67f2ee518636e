#include "daemon/backend/docker/gc/helper_containers.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/backend/docker/gc/remove_unused.h"
#include "daemon/base/timer.h"

#define FIRST_INTERVAL 1.0
#define LAST_RETRY_INTERVAL 10.0
#define LAST_INTERVAL 300.0

struct helper_containers {
    struct docker *docker;
    json_t *claimed; /* a set of names */
    struct timer *timer;
    double interval;
    struct job *prune;
};

static void on_pruned(void *context, const struct error *error)
{
    struct helper_containers *helpers = context;

    helpers->prune = NULL;
    helpers->interval = fmin(2 * helpers->interval, error ? LAST_RETRY_INTERVAL : INFINITY);
    if (helpers->interval <= LAST_INTERVAL)
        timer_set(helpers->timer, helpers->interval);
}

static void on_timer(void *context)
{
    struct helper_containers *helpers = context;

    if (!helpers->prune)
        helpers->prune = remove_unused(helpers->docker, OWNED_UPLOAD, on_pruned, helpers);
}

char *helper_containers_claim(struct helper_containers *helpers)
{
    char *name = ownership_random_name(&helpers->docker->ownership, OWNED_UPLOAD);

    json_object_set_new(helpers->claimed, name, json_true());
    return name;
}

bool helper_containers_is_claimed(const struct helper_containers *helpers, const char *name)
{
    return json_object_get(helpers->claimed, name);
}

void helper_containers_release(struct helper_containers *helpers, const char *name)
{
    json_object_del(helpers->claimed, name);
    helpers->interval = FIRST_INTERVAL;
    timer_set(helpers->timer, helpers->interval);
}

struct helper_containers *helper_containers_new(struct docker *docker)
{
    struct helper_containers *helpers = xmalloc(sizeof(*helpers));

    *helpers = (struct helper_containers){docker, json_object(),
                                          timer_new(docker->base, on_timer, helpers)};
    return helpers;
}

void helper_containers_free(struct helper_containers *helpers)
{
    job_cancel(helpers->prune);
    timer_free(helpers->timer);
    json_decref(helpers->claimed);
    free(helpers);
}
