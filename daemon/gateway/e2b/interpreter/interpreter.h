/* The API of E2B's code interpreter, over `run_code` and its contexts. */
#pragma once

#include "daemon/gateway/e2b/request.h"

void interpreter_serve(struct request *request);
