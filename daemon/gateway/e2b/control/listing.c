/* The requests that describe sandboxes. */
#include <microhttpd.h>
#include <string.h>

#include "daemon/gateway/e2b/control/pages.h"
#include "daemon/gateway/e2b/control/routes.h"
#include "daemon/gateway/e2b/control/sandbox_info.h"
#include "daemon/gateway/e2b/control/template.h"
#include "protocol/units.h"

static void describe(struct request *request, json_t *sandbox)
{
    exchange_respond_json(request->exchange, MHD_HTTP_OK, sandbox_info_describe(request, sandbox));
}

void control_get(struct request *request)
{
    sandbox_info_fetch(request, describe);
}

/* The SDKs encode each name and value, and then encode them again as a query. */
static bool decode(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    for (int i = 0; i < 2; i++)
        if (MHD_http_unescape(text) != strlen(text))
            return false;
    return true;
}

static struct error *read_labels(const char *query, json_t *labels)
{
    AUTO_FREE char *copy = xstrdup(query && *query ? query : NULL);

    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        char *name = strsep(&value, "=");

        if (!value || !decode(name) || !decode(value) ||
            json_object_set_new(labels, name, json_string(value)) < 0)
            return error_new(ERROR_INVALID_PARAMS,
                             "`metadata` must be a query, such as user=abc&app=prod");
    }
    return NULL;
}

static void list_by_labels(struct request *request, request_step_fn *step)
{
    json_auto_t *labels = xcheck(json_object());
    struct error *error = read_labels(exchange_parameter(request->exchange, "metadata"), labels);

    if (error)
        request_refuse(request, error);
    else
        request_call(request, "list", json_pack("{sO}", "labels", labels), step);
}

struct filter {
    bool running, paused;
    bool has_bad_state;
    bool is_ascending;
    double started_after;
    const char *template; /* or NULL */
};

static void read_states(void *context, const char *name, const char *value)
{
    struct filter *filter = context;
    AUTO_FREE char *copy = xstrdup(strcmp(name, "state") == 0 ? value : NULL);

    for (char *rest = copy, *state; (state = strsep(&rest, ","));) {
        if (strcmp(state, "running") == 0)
            filter->running = true;
        else if (strcmp(state, "paused") == 0)
            filter->paused = true;
        else
            filter->has_bad_state |= *state != '\0';
    }
}

static struct error *read_filter(const struct exchange *exchange, struct filter *filter)
{
    const char *order = exchange_parameter(exchange, "order");
    const char *after = exchange_parameter(exchange, "startedAfter");

    *filter = (struct filter){.is_ascending = order && strcmp(order, "asc") == 0,
                              .template = exchange_parameter(exchange, "template")};
    exchange_each_parameter(exchange, read_states, filter);
    if (!filter->running && !filter->paused)
        filter->running = filter->paused = true;
    if (filter->has_bad_state)
        return error_new(ERROR_INVALID_PARAMS, "`state` must be running, paused or both");
    if (order && !filter->is_ascending && strcmp(order, "desc") != 0)
        return error_new(ERROR_INVALID_PARAMS, "`order` must be asc or desc");
    if (after && !units_time_from_text(after, &filter->started_after))
        return error_new(ERROR_INVALID_PARAMS, "`startedAfter` must be a time, as in RFC 3339");
    return NULL;
}

static const char *start_of(const json_t *sandbox)
{
    return json_string_value(json_object_get(sandbox, "created_at"));
}

static bool passes(const struct filter *filter, const json_t *sandbox)
{
    AUTO_FREE char *template = filter->template ? template_resolve(filter->template) : NULL;
    const char *state = sandbox_info_state(sandbox);
    double start;

    return state && (strcmp(state, "running") == 0 ? filter->running : filter->paused) &&
           (!template || strcmp(template, template_of(sandbox)) == 0) &&
           units_time_from_text(start_of(sandbox), &start) && start >= filter->started_after;
}

static void answer_page(struct request *request, json_t *result)
{
    const json_t *sandboxes = json_object_get(result, "sandboxes");
    json_auto_t *items = xcheck(json_object());
    struct filter filter;
    struct error *error = read_filter(request->exchange, &filter);

    if (error) {
        request_refuse(request, error);
        return;
    }
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        const json_t *sandbox = json_array_get(sandboxes, i);
        AUTO_FREE char *key = xasprintf("%s%s", start_of(sandbox),
                                        json_string_value(json_object_get(sandbox, "task_id")));

        if (passes(&filter, sandbox))
            json_object_set_new(items, key, sandbox_info_describe(request, sandbox));
    }
    pages_answer(request, items, !filter.is_ascending);
}

void control_list(struct request *request)
{
    list_by_labels(request, answer_page);
}

static void answer_running(struct request *request, json_t *result)
{
    const json_t *sandboxes = json_object_get(result, "sandboxes");
    json_t *items = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        if (passes(&(struct filter){.running = true}, json_array_get(sandboxes, i)))
            json_array_append_new(items,
                                  sandbox_info_describe(request, json_array_get(sandboxes, i)));
    exchange_respond_json(request->exchange, MHD_HTTP_OK, items);
}

void control_list_running(struct request *request)
{
    list_by_labels(request, answer_running);
}
