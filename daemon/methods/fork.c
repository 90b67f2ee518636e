#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/methods/service/requested_settings.h"
#include "daemon/policy/policy.h"
#include "daemon/snapshot/fork.h"

#define MAX_COPIES 1024
/* Each is tried on every name. */
#define MAX_PATHS 1024
#define MAX_TASK_ID 256

struct forking {
    struct call *call;
    const struct service *service;
    json_t *task_ids;
    struct hold *hold;
    struct sandbox *source; /* while the hold lets it be used */
    struct requested_settings requested;
    struct fork *fork;
};

/* Parameters. */

static const json_t *list_param(const struct call *call, const char *name)
{
    return json_object_get(call_params(call), name);
}

static struct error *check_settings(const struct call *call)
{
    static const char *const sources[] = {"image", "pull", "dockerfile_dir"};
    json_auto_t *layer = NULL;

    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (call_has(call, sources[i]))
            return error_param(ERROR_INVALID_PARAMS, sources[i],
                               "a fork has its source's image; leave out `%s`", sources[i]);
    return settings_layer_from_params(call_params(call), &layer);
}

static struct error *check_paths(const struct call *call)
{
    const json_t *paths = list_param(call, "paths");

    if (paths && (json_array_size(paths) == 0 || json_array_size(paths) > MAX_PATHS))
        return error_param(ERROR_INVALID_PARAMS, "paths", "paths must name 1 to %d paths",
                           MAX_PATHS);
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (json_string_length(json_array_get(paths, i)) == 0)
            return error_param(ERROR_INVALID_PARAMS, "paths",
                               "paths has an empty path; write `.` for the workdir");
    if (json_array_size(list_param(call, "exclude")) > (paths ? MAX_PATHS : 0))
        return error_param(ERROR_INVALID_PARAMS, "exclude",
                           "exclude needs paths, and may have at most %d patterns", MAX_PATHS);
    return NULL;
}

static struct error *check_task_ids(const json_t *ids)
{
    json_auto_t *seen = xcheck(json_object());

    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));

        if (!*id || strlen(id) > MAX_TASK_ID)
            return error_param(ERROR_INVALID_PARAMS, "task_ids",
                               "each of task_ids must have 1 to %d bytes", MAX_TASK_ID);
        if (json_object_get(seen, id))
            return error_param(ERROR_INVALID_PARAMS, "task_ids", "task_ids has \"%s\" twice", id);
        json_object_set_new(seen, id, json_true());
    }
    return NULL;
}

static json_t *new_task_ids(uint64_t count)
{
    AUTO_FREE char *key = snapshot_new_key();
    json_t *ids = xcheck(json_array());

    for (uint64_t i = 1; i <= count; i++)
        json_array_append_new(ids, json_sprintf("fork-%.16s-%" PRIu64, key, i));
    return ids;
}

/* With `queue`, a fork that can never fit beside its source would wait for ever. */
static struct error *check_can_fit(const struct config *config, const struct caller *caller,
                                   uint64_t count)
{
    uint64_t share = policy_max_sandboxes(config->policy, caller);
    bool is_own = share < config->max_sandboxes;
    uint64_t most = is_own ? share : config->max_sandboxes;

    if (count < most)
        return NULL;

    struct error *error =
        error_new(ERROR_CAPACITY,
                  "the source and its copies would be more than the %s of %" PRIu64 "; make fewer",
                  is_own ? "max_sandboxes_per_user" : "max_sandboxes", most);
    error->retryable = false;
    return error;
}

static struct error *choose_task_ids(const struct config *config, const struct call *call,
                                     json_t **ids)
{
    const json_t *named = list_param(call, "task_ids");
    uint64_t count = named ? json_array_size(named) : call_number(call, "count", 1);
    struct error *error;

    if (named && call_has(call, "count"))
        return error_param(ERROR_INVALID_PARAMS, "count", "give task_ids or count, not both");
    if (count == 0 || count > MAX_COPIES)
        return error_param(ERROR_INVALID_PARAMS, named ? "task_ids" : "count",
                           "a fork makes 1 to %d copies", MAX_COPIES);
    if ((error = check_task_ids(named)) ||
        (error = check_can_fit(config, call_caller(call), count)))
        return error;
    *ids = named ? json_incref((json_t *)named) : new_task_ids(count);
    return NULL;
}

/* The call. */

static void on_forked(void *context, const struct error *error, struct copies *copies,
                      uint64_t size)
{
    struct call *call = ((struct forking *)context)->call;
    struct sandbox *copy;

    if (error) {
        call_fail(call, error_copy(error));
        return;
    }
    if (call_boolean(call, "cleanup_on_disconnect", false))
        for (size_t i = 0; (copy = copies_at(copies, i)); i++)
            sandbox_set_connection(copy, call_watch_connection(call));
    call_answer(call,
                json_pack("{so sI}", "sandboxes", copies_keep(copies), "size", (json_int_t)size));
}

static struct error *begin(void *context)
{
    struct forking *forking = context;
    const struct service *service = forking->service;
    const struct call *call = forking->call;
    struct fork_spec spec = {
        .base = service->base,
        .pool = service->pool,
        .commits = service->snapshot_queue,
        .source = forking->source,
        .owner = call_caller(call),
        .task_ids = forking->task_ids,
        .profile = forking->requested.profile,
        .settings = forking->requested.settings,
        .paths = list_param(call, "paths"),
        .exclude = list_param(call, "exclude"),
        .queue = call_boolean(call, "queue", false),
    };

    return fork_start(&spec, on_forked, forking, &forking->fork);
}

static void on_ready(void *context, struct sandbox *source)
{
    struct forking *forking = context;

    forking->source = source;

    struct error *error =
        requested_settings_for_fork(forking->service, forking->call, sandbox_lease(source),
                                    &forking->requested, begin, forking);
    if (error)
        call_fail(forking->call, error);
}

static void on_failed(void *context, const struct error *error)
{
    struct forking *forking = context;

    call_fail(forking->call, error_copy(error));
}

static void on_ending(void *context)
{
    struct forking *forking = context;

    call_fail(forking->call,
              error_new(ERROR_CANCELLED, "the task %s", sandbox_ending(forking->source)));
}

static void release(void *state)
{
    struct forking *forking = state;

    fork_free(forking->fork);
    hold_drop(forking->hold);
    requested_settings_clear(&forking->requested);
    json_decref(forking->task_ids);
    free(forking);
}

struct call_status method_fork(struct call *call, void *context)
{
    static const struct hold_handler hold_handler = {on_ready, on_failed, on_ending};
    static const struct call_handler call_handler = {.release = release};
    const struct service *service = context;
    struct sandbox *source;
    json_t *task_ids = NULL;
    struct error *error;

    if ((error = check_settings(call)) || (error = service_find_sandbox(service, call, &source)) ||
        (error = check_paths(call)) || (error = choose_task_ids(service->config, call, &task_ids)))
        return call_fail(call, error);

    struct forking *forking = xmalloc(sizeof(*forking));
    *forking = (struct forking){.call = call, .service = service, .task_ids = task_ids};
    forking->hold = sandbox_hold(source, HOLD_USE, &hold_handler, forking);
    if (call_boolean(call, "queue", false))
        call_set_default_timeout(call, 0);
    return call_defer(call, &call_handler, forking);
}
