#include "daemon/gateway/e2b/control/tokens.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "daemon/gateway/e2b/control/network.h"
#include "daemon/gateway/e2b/control/sandbox_info.h"

struct grant {
    unsigned status;
    json_t *sandboxes;
    json_t *results; /* of those that are done; NULL if the answer is not a list */
    struct error *error;
};

static void grant_next(struct request *request);

static json_t *current(const struct grant *grant)
{
    return json_array_get(grant->sandboxes, json_array_size(grant->results));
}

static json_t *naming_current(const struct grant *grant)
{
    return json_pack("{sO}", "task_id", json_object_get(current(grant), "task_id"));
}

static void report_failure(struct request *request, json_t *result, const struct error *ignored)
{
    struct grant *grant = request->state;
    AUTO_ERROR struct error *error = TAKE(grant->error);

    (void)result;
    (void)ignored; /* its ttl ends it, at the latest */
    if (!grant->results) {
        request_refuse(request, TAKE(error));
        return;
    }
    json_array_append_new(grant->results, json_pack("{so}", "error", refusal_to_json(0, error)));
    request_wait(request, 0, grant_next);
}

static void fail(struct request *request, struct error *error)
{
    struct grant *grant = request->state;

    grant->error = error;
    if (json_is_true(json_object_get(current(grant), "created")))
        request_try(request, "cleanup", naming_current(grant), report_failure);
    else
        report_failure(request, NULL, NULL);
}

static void on_key(struct request *request, json_t *result, const struct error *error)
{
    struct grant *grant = request->state;

    if (error) {
        fail(request, error_copy(error));
        return;
    }

    json_t *description = sandbox_info_describe(request, current(grant));
    json_object_set(description, "envdAccessToken", json_object_get(result, "key"));
    json_object_set(description, "trafficAccessToken", json_object_get(result, "key"));
    if (!grant->results) {
        exchange_respond_json(request->exchange, grant->status, description);
        return;
    }
    json_array_append_new(grant->results, json_pack("{so}", "sandbox", description));
    grant_next(request);
}

static void grant_next(struct request *request)
{
    struct grant *grant = request->state;
    const json_t *sandbox = current(grant);
    struct error *error;

    if (!sandbox)
        exchange_respond_json(request->exchange, grant->status, TAKE(grant->results));
    else if ((error = network_check_outcome(request->body, json_object_get(sandbox, "settings"))))
        fail(request, error);
    else
        request_try(request, "create_key", naming_current(grant), on_key);
}

static void release(struct request *request)
{
    struct grant *grant = request->state;

    json_decref(grant->sandboxes);
    json_decref(grant->results);
    error_free(grant->error);
    free(grant);
}

static void start(struct request *request, struct grant model)
{
    static const struct request_handler handler = {.release = release};
    struct grant *grant = xmalloc(sizeof(*grant));

    *grant = model;
    request->handler = &handler;
    request->state = grant;
    grant_next(request);
}

void tokens_grant(struct request *request, unsigned status, json_t *sandbox)
{
    start(request, (struct grant){status, json_pack("[O]", sandbox)});
}

void tokens_grant_each(struct request *request, json_t *sandboxes)
{
    start(request, (struct grant){MHD_HTTP_CREATED, json_incref(sandboxes), json_array()});
}
