/* Asks the engine for a container, in the API that it carries out in full. */
#pragma once

#include "daemon/backend/docker/api/engine.h"

/* `body` is from container_body.h. `done` gets the reply to the create, or to what failed first. */
struct job *create_request_send(struct engine *engine, enum engine_lane lane, const char *name,
                                const json_t *body, engine_reply_fn *done, void *context);
