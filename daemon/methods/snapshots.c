#include <stdlib.h>

#include "daemon/methods/service/service.h"

struct taking {
    struct call *call;
    struct snapshot_request *request;
};

static void on_taken(void *context, const struct error *error, const struct snapshot *snapshot)
{
    struct taking *taking = context;

    taking->request = NULL;
    if (error)
        call_fail(taking->call, error_copy(error));
    else
        call_answer(taking->call, snapshot_describe(snapshot));
}

static void release(void *state)
{
    struct taking *taking = state;

    snapshot_queue_cancel(taking->request);
    free(taking);
}

struct call_status method_snapshot(struct call *call, void *context)
{
    static const struct call_handler handler = {.release = release};
    const struct service *service = context;
    struct sandbox *sandbox;
    struct error *error = service_find_sandbox(service, call, &sandbox);

    if (error)
        return call_fail(call, error);

    struct taking *taking = xmalloc(sizeof(*taking));
    *taking = (struct taking){
        .call = call,
        .request = snapshot_queue_add(service->snapshot_queue, sandbox, call_caller(call),
                                      call_string(call, "name", NULL), on_taken, taking),
    };
    return call_defer(call, &handler, taking);
}

struct call_status method_list_snapshots(struct call *call, void *context)
{
    const struct service *service = context;
    json_t *snapshots = snapshot_catalog_describe(service->snapshots, call_caller(call));

    return call_answer(call, json_pack("{so}", "snapshots", snapshots));
}

struct deletion {
    struct call *call;
    struct job *sync;
};

static void on_deleted(void *context, const struct error *error)
{
    struct deletion *deletion = context;

    deletion->sync = NULL;
    if (error)
        call_fail(deletion->call, error_copy(error));
    else
        call_answer(deletion->call, json_pack("{sb}", "removed", true));
}

static void release_deletion(void *state)
{
    struct deletion *deletion = state;

    job_cancel(deletion->sync);
    free(deletion);
}

struct call_status method_delete_snapshot(struct call *call, void *context)
{
    static const struct call_handler handler = {.release = release_deletion};
    const struct service *service = context;
    const struct snapshot *snapshot = snapshot_catalog_find(service->snapshots, call_caller(call),
                                                            call_string(call, "name", NULL));
    if (!snapshot)
        return call_answer(call, json_pack("{sb}", "removed", false));

    struct error *error = snapshot_catalog_delete(service->snapshots, snapshot);
    if (error)
        return call_fail(call, error);

    struct deletion *deletion = xmalloc(sizeof(*deletion));
    *deletion =
        (struct deletion){call, store_sync(pool_store(service->pool), on_deleted, deletion)};
    return call_defer(call, &handler, deletion);
}
