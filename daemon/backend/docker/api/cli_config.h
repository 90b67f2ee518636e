/* What the `docker` command has stored for this user. These read files, and so may block. */
#pragma once

#include "protocol/error.h"

/* Where it keeps all that. The caller frees it. */
char *cli_config_folder(void);

/* Its config.json. `*config` stays NULL if there is none. */
struct error *cli_config_load(json_t **config) MUST_USE;

/* The context that DOCKER_CONTEXT or `docker context use` chose, or NULL for the default one. */
char *cli_config_context(void);

/* The address of a context's engine, which the caller frees. TLS is an error. */
struct error *cli_config_address(const char *context, char **address) MUST_USE;
