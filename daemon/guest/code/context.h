/*
 * The contexts of `run_code`. Each is a name of one user's, an interpreter that is started when it
 * is needed, and the calls that wait for it in order.
 */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn context_serve; /* OPERATION_RUN_CODE and OPERATION_END_CONTEXT */
operation_fn context_list;
