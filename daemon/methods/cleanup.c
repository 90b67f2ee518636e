#include <stdlib.h>

#include "daemon/methods/service/service.h"

struct cleanup {
    struct call *call;
    struct task_wait *wait;
    bool removed;
};

static struct call_status answer(struct call *call, bool removed)
{
    return call_answer(call, json_pack("{sb}", "removed", removed));
}

static void on_gone(void *context, const struct error *error)
{
    struct cleanup *cleanup = context;

    if (error)
        call_fail(cleanup->call, error_copy(error));
    else
        answer(cleanup->call, cleanup->removed);
}

static void release(void *state)
{
    struct cleanup *cleanup = state;

    task_wait_drop(cleanup->wait);
    free(cleanup);
}

struct call_status method_cleanup(struct call *call, void *context)
{
    static const struct call_handler handler = {.release = release};
    const struct service *service = context;
    const char *task_id = call_string(call, "task_id", NULL);
    struct error *error;

    if (call_boolean(call, "purge", false) &&
        (error = pool_purge(service->pool, call_caller(call), task_id)))
        return call_fail(call, error);

    struct task *task = pool_task(service->pool, call_caller(call), task_id);
    if (!task)
        return answer(call, false);

    bool removed = task_current(task) != NULL;
    task_end(task, "was cleaned up");
    if (!call_boolean(call, "wait", true) || task_counts(task).leaving == 0)
        return answer(call, removed);

    struct cleanup *cleanup = xmalloc(sizeof(*cleanup));
    *cleanup = (struct cleanup){.call = call, .removed = removed};
    cleanup->wait = task_wait_gone(task, on_gone, cleanup);
    return call_defer(call, &handler, cleanup);
}
