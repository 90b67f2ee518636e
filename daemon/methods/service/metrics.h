/* The daemon's figures, in Prometheus's text format. They name no task and no user. */
#pragma once

#include "daemon/methods/service/service.h"

/* The caller frees the text. */
char *metrics_text(const struct service *service, bool engine_available);
