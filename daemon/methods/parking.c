/* `pause`, `stop` and `resume`. The kind of a call's hold does the work: see sandbox/parking.h. */
#include <stdlib.h>

#include "daemon/methods/service/service.h"
#include "daemon/sandbox/description.h"

struct change {
    struct call *call;
    struct hold *hold;
};

static void on_ready(void *context, struct sandbox *sandbox)
{
    struct change *change = context;

    call_answer(change->call, description_of(sandbox));
}

static void on_failed(void *context, const struct error *error)
{
    struct change *change = context;

    call_fail(change->call, error_copy(error));
}

static void release(void *state)
{
    struct change *change = state;

    hold_drop(change->hold);
    free(change);
}

static struct call_status start(struct call *call, const struct service *service,
                                enum hold_kind kind)
{
    static const struct hold_handler hold_handler = {on_ready, on_failed};
    static const struct call_handler call_handler = {.release = release};
    struct sandbox *sandbox;
    struct error *error = service_find_sandbox(service, call, &sandbox);

    if (error)
        return call_fail(call, error);

    struct change *change = xmalloc(sizeof(*change));
    *change = (struct change){call, sandbox_hold(sandbox, kind, &hold_handler, change)};
    if (call_boolean(call, "interrupt", false))
        sandbox_interrupt(sandbox);
    return call_defer(call, &call_handler, change);
}

struct call_status method_pause(struct call *call, void *context)
{
    return start(call, context, HOLD_PAUSE);
}

struct call_status method_stop(struct call *call, void *context)
{
    return start(call, context, HOLD_STOP);
}

struct call_status method_resume(struct call *call, void *context)
{
    return start(call, context, HOLD_USE);
}
