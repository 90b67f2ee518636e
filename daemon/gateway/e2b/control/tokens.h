/* The answer that lets a client use sandboxes: each one's description, and a new key of its own. */
#pragma once

#include "daemon/gateway/e2b/request.h"

/* Answers with the sandbox. If it has just been created and gets no token, it is removed again. */
void tokens_grant(struct request *request, unsigned status, json_t *sandbox);

/* The same for a list, where each succeeds or fails alone. */
void tokens_grant_each(struct request *request, json_t *sandboxes);
