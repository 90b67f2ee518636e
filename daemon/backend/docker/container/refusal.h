/* Turns the engine's errors during a create into errors that name the setting at fault. */
#pragma once

#include "daemon/backend/docker/api/engine.h"

/* For a reply about a container or its image. NULL if it is a success that has an `Id`. */
struct error *refusal_explain(const struct engine_reply *reply, const struct container_spec *spec)
    MUST_USE;

/* For the words of a failed start that no other try would mend; else NULL. */
struct error *refusal_explain_start(const char *words);
