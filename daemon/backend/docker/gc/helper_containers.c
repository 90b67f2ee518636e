#include "daemon/backend/docker/gc/helper_containers.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/backend/docker/gc/remove_unused.h"
#include "daemon/base/timer.h"

#define FIRST_INTERVAL 1.0
#define LAST_RETRY_INTERVAL 10.0
#define LAST_INTERVAL 300.0

struct janitor {
    struct docker *docker;
    json_t *claimed; /* a set of names */
    struct timer *timer;
    double interval;
    struct job *sweep;
};

static void on_swept(void *context, const struct error *error)
{
    struct janitor *janitor = context;

    janitor->sweep = NULL;
    janitor->interval = fmin(2 * janitor->interval, error ? LAST_RETRY_INTERVAL : INFINITY);
    if (janitor->interval <= LAST_INTERVAL)
        timer_set(janitor->timer, janitor->interval);
}

static void on_timer(void *context)
{
    struct janitor *janitor = context;

    if (!janitor->sweep)
        janitor->sweep = sweep_start(janitor->docker, OWNED_UPLOAD, on_swept, janitor);
}

char *janitor_claim(struct janitor *janitor)
{
    char *name = ownership_random_name(&janitor->docker->ownership, OWNED_UPLOAD);

    json_object_set_new(janitor->claimed, name, json_true());
    return name;
}

bool janitor_is_claimed(const struct janitor *janitor, const char *name)
{
    return json_object_get(janitor->claimed, name);
}

void janitor_release(struct janitor *janitor, const char *name)
{
    json_object_del(janitor->claimed, name);
    janitor->interval = FIRST_INTERVAL;
    timer_set(janitor->timer, janitor->interval);
}

struct janitor *janitor_new(struct docker *docker)
{
    struct janitor *janitor = xmalloc(sizeof(*janitor));

    *janitor = (struct janitor){docker, json_object(), timer_new(docker->base, on_timer, janitor)};
    return janitor;
}

void janitor_free(struct janitor *janitor)
{
    job_cancel(janitor->sweep);
    timer_free(janitor->timer);
    json_decref(janitor->claimed);
    free(janitor);
}
