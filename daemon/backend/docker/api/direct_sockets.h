/*
 * The host's side of the direct channel: a folder for each container that may have one.
 *
 *     channels/NAME/mount/socket   mounted in the container; the socket is there only while awaited
 *     channels/NAME/secret         what its guest sent when it first connected
 *
 * Whether a guest can connect is found out by trying, and remembered for containers of its kind.
 */
#pragma once

#include "daemon/backend/docker/api/engine_features.h"
#include "daemon/config/config.h"
#include "protocol/frame.h"

struct direct_sockets;

struct direct_sockets *direct_sockets_new(const struct config *config);
void direct_sockets_free(struct direct_sockets *sockets);

/* The engine may have changed, so try every kind again. */
void direct_sockets_forget_failures(struct direct_sockets *sockets);

/* Before a container is created: a new path to mount in it, or NULL if it is to use attach. */
char *direct_sockets_prepare(struct direct_sockets *sockets, const char *name,
                             const struct settings *settings, const struct engine_features *engine);

/* Notes why that container, and those like it, must use attach. */
void direct_sockets_note_failure(struct direct_sockets *sockets, const char *name, const char *why);

/* Why it uses attach. Borrowed until the next call. */
const char *direct_sockets_failure(const struct direct_sockets *sockets, const char *name);

/* Whether its running guest has connected before. Forget that before a container starts again. */
bool direct_sockets_has_secret(const struct direct_sockets *sockets, const char *name);
void direct_sockets_forget_secret(struct direct_sockets *sockets, const char *name);

/* Compares `secret` with the container's. If it has none yet, this one is stored. */
bool direct_sockets_admit(struct direct_sockets *sockets, const char *name,
                          const uint8_t secret[static FRAME_SECRET_SIZE]);

/* A new listener that does not block, or -1 if the container is to use attach. */
int direct_sockets_listen(struct direct_sockets *sockets, const char *name);
void direct_sockets_unlink(struct direct_sockets *sockets, const char *name);

/* For a container that is gone. */
void direct_sockets_remove(struct direct_sockets *sockets, const char *name);

/* Removes the folders that an earlier daemon left, but for those of the containers in `names`. */
void direct_sockets_remove_stale(struct direct_sockets *sockets, const json_t *names);
