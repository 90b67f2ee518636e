/* A sandbox as the daemon describes it, in E2B's terms. */
#pragma once

#include "daemon/gateway/e2b/request.h"

/* `running` or `paused`. NULL for one that is starting or lost, which E2B's clients cannot use. */
const char *sandbox_info_state(const json_t *sandbox);

/* Seconds until its deadline; INFINITY if it has none. */
double sandbox_info_time_left(const json_t *sandbox);

const json_t *sandbox_info_setting(const json_t *sandbox, const char *name);

/* A new object, with the fields of all of E2B's descriptions. It names the request's host. */
json_t *sandbox_info_describe(const struct request *request, const json_t *sandbox);

/* Passes the request's sandbox to `step`, without resuming it. Refuses if it has no state. */
void sandbox_info_fetch(struct request *request, request_step_fn *step);
