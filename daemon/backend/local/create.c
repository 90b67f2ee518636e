#include "daemon/backend/local/create.h"

#include <stdlib.h>

#include "daemon/backend/local/host.h"
#include "daemon/backend/local/local.h"
#include "daemon/backend/local/plan.h"
#include "daemon/backend/local/streams.h"
#include "daemon/backend/local/support.h"
#include "daemon/base/delay.h"

struct creation {
    struct job job;
    struct job *delay;
    const struct local *local;
    char *name;
    struct plan plan;
    backend_create_fn *done;
    void *context;
};

static void creation_free(struct job *job)
{
    struct creation *creation = (struct creation *)job;

    job_cancel(creation->delay);
    free(creation->name);
    plan_clear(&creation->plan);
    free(creation);
}

static struct error *make_folder(const struct creation *creation)
{
    AUTO_FREE char *folder = xasprintf("%s/%s", creation->local->sandboxes, creation->name);
    struct error *error = support_check(creation->plan.settings);

    if (error)
        return error;
    if (!host_make_folder(folder))
        return host_error("make", folder);
    error = plan_save(&creation->plan, folder);
    return error ? error : streams_make(folder);
}

static void on_turn(void *context)
{
    struct creation *creation = context;
    const struct settings *settings = creation->plan.settings;
    AUTO_ERROR struct error *error = make_folder(creation);
    json_auto_t *unenforced = xcheck(json_array());
    json_auto_t *warnings = xcheck(json_array());
    struct container_facts facts = {
        .id = creation->name,
        .cpus = settings->cpus,
        .unenforced = unenforced,
        .warnings = warnings,
    };

    support_describe(settings, unenforced, warnings);
    creation->delay = NULL;
    creation->done(creation->context, error, error ? NULL : &facts);
    creation_free(&creation->job);
}

struct job *local_create(struct backend *backend, const struct container_spec *spec,
                         backend_create_fn *done, void *context)
{
    struct local *local = local_of(backend);
    struct creation *creation = xmalloc(sizeof(*creation));

    *creation = (struct creation){
        .job = {creation_free},
        .delay = delay_start(local->base, 0, on_turn, creation),
        .local = local,
        .name = xstrdup(spec->name),
        .plan = {settings_ref(spec->settings),
                 spec->files ? xasprintf("%s/%s", local->persistent, spec->files) : NULL},
        .done = done,
        .context = context,
    };
    return &creation->job;
}
