/* The daemon's errors in envd's terms, by which the SDKs choose an exception. */
#pragma once

#include "daemon/gateway/e2b/request.h"

bool failure_has_errno(const struct error *error, const char *name); /* accepts NULL */

/* The Connect protocol's code, such as "not_found", and the status that goes with one. */
const char *failure_code(const struct error *error);
unsigned failure_status_of_code(const char *code);

/* Refuses a request that is not of that protocol. */
void failure_send(struct request *request, const struct error *error);
