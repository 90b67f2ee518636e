/* Passes a request to an HTTP server in a sandbox, over one `connect`, and its response back. */
#pragma once

#include "daemon/gateway/e2b/request.h"

void ports_serve(struct request *request);
