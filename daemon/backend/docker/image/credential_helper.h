/* Runs one of Docker's `docker-credential-NAME` programs. It blocks: call it in a blocking job. */
#pragma once

#include "protocol/error.h"

/*
 * `answer` is a new object, or NULL if the helper has no credentials for `input`. An error never
 * quotes what the helper printed.
 */
struct error *credential_helper_ask(const char *name, const char *action, const char *input,
                                    json_t **answer) MUST_USE;
