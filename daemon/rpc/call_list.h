/* The calls in flight of one connection, as that connection sees them. */
#pragma once

#include <event2/event.h>

#include "daemon/rpc/batch.h"
#include "daemon/rpc/message/method.h"
#include "daemon/rpc/message/request.h"
#include "daemon/rpc/quota.h"
#include "daemon/rpc/server.h"

struct peer;

/* All is borrowed, and outlives the peer. */
struct peer_options {
    struct event_base *base;
    uint64_t id;
    const struct caller *caller;
    struct quota *quota;
    struct outbox *outbox;
    const struct server_options *server;
    /* A call has ended, or made room for input. It must only arrange for a later look. */
    void (*wake)(void *owner);
    void *owner;
};

struct peer *peer_new(const struct peer_options *options);

/* Ends every call, with no answer. */
void peer_free(struct peer *peer);

/*
 * Runs a call, which answers to `batch`. False, with nothing done, if it brings input and too much
 * waits already: try again after `wake`.
 */
bool peer_start_call(struct peer *peer, const struct method *method, const struct request *request,
                     struct batch *batch);

/* These four run the calls' handlers. */
void peer_cancel_calls(struct peer *peer);
void peer_cancel_open_calls(struct peer *peer); /* those that wait for more `input` */
void peer_half_close(struct peer *peer);
void peer_resume_output(struct peer *peer);

bool peer_has_calls(const struct peer *peer);

/* Whether a call has used call_watch_connection(). */
bool peer_is_watched(const struct peer *peer);
