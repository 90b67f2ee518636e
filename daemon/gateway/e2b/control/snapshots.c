/* The requests about snapshots. A snapshot's id is its name. */
#include <microhttpd.h>
#include <string.h>

#include "daemon/gateway/e2b/control/pages.h"
#include "daemon/gateway/e2b/control/routes.h"
#include "daemon/gateway/e2b/control/template.h"
#include "daemon/gateway/e2b/new_id.h"

static json_t *describe(const json_t *snapshot)
{
    json_t *name = json_object_get(snapshot, "name");

    return json_pack("{sO s[O]}", "snapshotID", name, "names", name);
}

static void on_taken(struct request *request, json_t *snapshot)
{
    exchange_respond_json(request->exchange, MHD_HTTP_CREATED, describe(snapshot));
}

void control_snapshot(struct request *request)
{
    const char *given = json_string_value(json_object_get(request->body, "name"));
    AUTO_FREE char *name = given && *given ? template_resolve(given) : NULL;

    if (name && template_is_default(given))
        request_refuse(request,
                       error_new(ERROR_INVALID_PARAMS,
                                 "that is the name of a default template: choose another"));
    else
        request_call(request, "snapshot",
                     json_pack("{so ss}", "name", name ? json_string(name) : new_id(), "task_id",
                               request->id),
                     on_taken);
}

static bool matches(const json_t *snapshot, const char *field, const char *wanted)
{
    const char *value = json_string_value(json_object_get(snapshot, field));

    return !wanted || (value && strcmp(value, wanted) == 0);
}

static void answer_page(struct request *request, json_t *result)
{
    const json_t *snapshots = json_object_get(result, "snapshots");
    const char *given = exchange_parameter(request->exchange, "name");
    AUTO_FREE char *name = given ? template_resolve(given) : NULL;
    json_auto_t *items = xcheck(json_object());

    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);

        if (matches(snapshot, "name", name) &&
            matches(snapshot, "task_id", exchange_parameter(request->exchange, "sandboxID")))
            json_object_set_new(items, json_string_value(json_object_get(snapshot, "name")),
                                describe(snapshot));
    }
    pages_answer(request, items, false);
}

void control_list_snapshots(struct request *request)
{
    request_call(request, "list_snapshots", json_object(), answer_page);
}

static void on_deleted(struct request *request, json_t *result)
{
    if (json_is_true(json_object_get(result, "removed")))
        request_answer_empty(request, result);
    else
        request_refuse(request, error_new(ERROR_NOT_FOUND, "you have no such snapshot"));
}

void control_delete_snapshot(struct request *request)
{
    AUTO_FREE char *name =
        template_is_default(request->id) ? xstrdup(request->id) : template_resolve(request->id);

    request_call(request, "delete_snapshot", json_pack("{ss}", "name", name), on_deleted);
}
