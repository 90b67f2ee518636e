/* Registries' credentials, from Docker's config.json and the helpers that it names. */
#pragma once

#include <jansson.h>

/*
 * A new object. Its `header` is the line that gives the engine the credentials for `registry`,
 * for a pull, or with NULL those for every registry, for a build. Its `problem`, if it has one, is
 * a sentence on why some are missing, which holds no secret. It blocks: call it in a blocking job.
 */
json_t *credentials_find(const char *registry);
