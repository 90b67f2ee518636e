#include <stdlib.h>
#include <string.h>

#include "daemon/methods/service/service.h"

struct cleanup {
    struct call *call;
    struct task_wait *wait;
    json_t *usage; /* NULL if it had no sandbox */
};

static struct call_status answer(struct call *call, json_t *usage)
{
    return call_answer(call, json_pack("{sb sO*}", "removed", usage != NULL, "usage", usage));
}

static void on_gone(void *context, const struct error *error)
{
    struct cleanup *cleanup = context;

    if (error)
        call_fail(cleanup->call, error_copy(error));
    else
        answer(cleanup->call, cleanup->usage);
}

static void release(void *state)
{
    struct cleanup *cleanup = state;

    task_wait_drop(cleanup->wait);
    json_decref(cleanup->usage);
    free(cleanup);
}

static bool has_container(const struct task *task, const char *id)
{
    const struct sandbox *sandbox = task ? task_current(task) : NULL;
    const struct container *container = sandbox ? sandbox_container(sandbox) : NULL;
    const char *own = container ? container_info(container)->id : NULL;

    return own && strcmp(own, id) == 0;
}

struct call_status method_cleanup(struct call *call, void *context)
{
    static const struct call_handler handler = {.release = release};
    const struct service *service = context;
    const char *task_id = call_string(call, "task_id", NULL);
    const char *container_id = call_string(call, "container_id", NULL);
    struct error *error;

    if (container_id &&
        !has_container(pool_task(service->pool, call_caller(call), task_id), container_id))
        return answer(call, NULL);
    if (call_boolean(call, "purge", false) &&
        (error = pool_purge(service->pool, call_caller(call), task_id)))
        return call_fail(call, error);

    struct task *task = pool_task(service->pool, call_caller(call), task_id);
    if (!task)
        return answer(call, NULL);

    const struct sandbox *sandbox = task_current(task);
    task_end(task, "was cleaned up");

    json_t *usage = sandbox ? activity_usage(sandbox) : NULL;
    if (!call_boolean(call, "wait", true) || task_counts(task).leaving == 0)
        return answer(call, usage);

    struct cleanup *cleanup = xmalloc(sizeof(*cleanup));
    *cleanup = (struct cleanup){.call = call, .usage = json_incref(usage)};
    cleanup->wait = task_wait_gone(task, on_gone, cleanup);
    return call_defer(call, &handler, cleanup);
}
