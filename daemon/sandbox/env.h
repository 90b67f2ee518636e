/*
 * A sandbox's `env`, between the daemon and the guest.
 *
 * Values are never stored. After a restart the daemon knows the names alone, and asks the guest.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/settings/settings.h"
#include "protocol/buffer.h"

/* Adds a FIELD_VARIABLE for each member of `variables` that is a string. Accepts NULL. */
void env_put(struct buffer *message, const json_t *variables);

/* The same for the values of `forward_env`, which a session holds only while they are sent. */
void env_put_as_forwarded(struct buffer *message, const json_t *variables);

/* Adds those of `forward_env`, where sandbox_read_env_file() had nothing to do. */
struct error *env_put_forwarded(struct buffer *message, const struct settings *settings) MUST_USE;

/*
 * Adds those that lead programs to the proxy on `port`, but for the ones that `env` names. `direct`
 * lists more hosts that are reached without it.
 */
void env_put_proxy(struct buffer *message, const struct settings *settings, uint16_t port,
                   const json_t *direct);

/* The same for the variables of its routes. */
void env_put_routes(struct buffer *message, const struct settings *settings,
                    const struct config *config, uint16_t port);

/* Adds the default variables that go with the default image, if that is the sandbox's. */
void env_put_image_defaults(struct buffer *message, const struct settings *settings);

/* A new object of the variables in a guest's result. */
json_t *env_from_result(struct bytes result);

/* The names that have no value, with commas between, which the caller frees. NULL if none. */
char *env_unknown_names(const struct settings *settings);

/* Replaces `*settings` with ones whose unknown values come from `offer`. False if none did. */
bool env_fill(const struct settings **settings, const json_t *offer);
