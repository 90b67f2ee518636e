/* What serves each path of the control API. A request's `id` is a sandbox's, or a template's. */
#pragma once

#include "daemon/gateway/e2b/request.h"

/* starting.c */
request_fn control_create, control_fork, control_connect;

/* lifetime.c */
request_fn control_kill, control_pause, control_set_timeout, control_refresh, control_set_retention;

/* listing.c */
request_fn control_get, control_list, control_list_running;

/* metrics.c */
request_fn control_metrics;

/* network.c */
request_fn control_update_network;

/* snapshots.c */
request_fn control_snapshot, control_list_snapshots, control_delete_snapshot;
