/* The protocol through a gateway: a text message for each line, and a binary one for raw bytes. */
#pragma once

#include "client/lib/queue.h"
#include "client/lib/sandboxd.h"

#pragma GCC visibility push(hidden)

struct sandboxd_websocket;

/* `text` is the URL. `key` must be fit for a header. `ca_file` may be NULL. Only this waits. */
struct sandboxd_error *sandboxd_websocket_open(const char *text, const char *key,
                                               const char *ca_file,
                                               struct sandboxd_websocket **opened);
void sandboxd_websocket_free(struct sandboxd_websocket *websocket);

int sandboxd_websocket_fd(const struct sandboxd_websocket *websocket);
bool sandboxd_websocket_has_unsent(struct sandboxd_websocket *websocket);

/* Takes all of `lines`, and then `raw`. A failure is reported by the next receive. */
void sandboxd_websocket_send(struct sandboxd_websocket *websocket, struct sandboxd_queue *lines,
                             const char *raw, size_t size);

/* Adds to `incoming` what the daemon's socket would have given. */
struct sandboxd_error *sandboxd_websocket_receive(struct sandboxd_websocket *websocket,
                                                  struct sandboxd_queue *incoming);

#pragma GCC visibility pop
