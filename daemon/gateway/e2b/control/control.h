/* E2B's control API, which makes, lists and ends sandboxes. */
#pragma once

#include "daemon/gateway/e2b/request.h"

void control_serve(struct request *request);
