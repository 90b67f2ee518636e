/* The requests that end or pause a sandbox, now or later. E2B's timeout is the setting `ttl`. */
#include <math.h>
#include <string.h>

#include "daemon/gateway/e2b/control/routes.h"
#include "daemon/gateway/e2b/control/sandbox_info.h"

/* A timeout of 0 is at once, where a `ttl` of 0 is never. */
#define SHORTEST_TTL 0.001
#define SHORTEST_REFRESH 15.0

static void on_killed(struct request *request, json_t *result)
{
    if (json_is_true(json_object_get(result, "removed")))
        request_answer_empty(request, result);
    else
        request_refuse(request, error_new(ERROR_NOT_FOUND, "you have no such sandbox"));
}

void control_kill(struct request *request)
{
    request_call(request, "cleanup", json_pack("{ss}", "task_id", request->id), on_killed);
}

/* The SDKs hold a stream open for each background command and watch, so it cannot wait for calls.
 */
static void park(struct request *request, json_t *sandbox)
{
    bool keeps_memory = !json_is_false(json_object_get(request->body, "memory"));

    if (strcmp(sandbox_info_state(sandbox), "paused") == 0)
        request_refuse(request, error_new(ERROR_CONFLICT, "the sandbox is already paused"));
    else
        request_call(request, keeps_memory ? "pause" : "stop",
                     json_pack("{ss sb}", "task_id", request->id, "interrupt", true),
                     request_answer_empty);
}

void control_pause(struct request *request)
{
    sandbox_info_fetch(request, park);
}

static void set_ttl(struct request *request, double seconds)
{
    request_call(request, "update", json_pack("{ss sf}", "task_id", request->id, "ttl", seconds),
                 request_answer_empty);
}

void control_set_timeout(struct request *request)
{
    const json_t *timeout = json_object_get(request->body, "timeout");

    if (timeout)
        set_ttl(request, fmax(json_number_value(timeout), SHORTEST_TTL));
    else
        request_refuse(request, error_new(ERROR_INVALID_PARAMS, "`timeout` is missing"));
}

static void prolong(struct request *request, json_t *sandbox)
{
    double seconds =
        fmax(json_number_value(json_object_get(request->body, "duration")), SHORTEST_REFRESH);

    if (sandbox_info_time_left(sandbox) < seconds)
        set_ttl(request, seconds);
    else
        request_answer_empty(request, sandbox);
}

void control_refresh(struct request *request)
{
    sandbox_info_fetch(request, prolong);
}

void control_set_retention(struct request *request)
{
    if (json_object_get(request->body, "pausedRetentionSeconds"))
        request_refuse(request, error_new(ERROR_UNSUPPORTED, "the policy's `max_parked` decides "
                                                             "how long a paused sandbox is kept"));
    else
        sandbox_info_fetch(request, request_answer_empty);
}
