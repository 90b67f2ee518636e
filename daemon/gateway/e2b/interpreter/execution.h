/* One cell, whose output and results are streamed to the client as lines of JSON. */
#pragma once

#include "daemon/gateway/e2b/request.h"

/* Runs the `code` of the request's body. The client keeps the time: if it leaves, that interrupts.
 */
void execution_start(struct request *request, const char *context);
