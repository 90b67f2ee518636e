/*
 * One client's connection, private to this folder. Either the library waits for the client, under a
 * deadline, or the connection is suspended while the client waits for us.
 */
#pragma once

#include <microhttpd.h>
#include <sys/queue.h>

#include "daemon/base/timer.h"
#include "daemon/gateway/http/server.h"

TAILQ_HEAD(peer_list, peer);

/* What the peers of one server share. */
struct peers {
    struct http_server_options options;
    struct certificate *certificate;
    struct peer_list strangers; /* they give way to new ones, the oldest first */
    struct peer_list known; /* they hold a connection to the daemon, which bounds each caller's */
    size_t count;           /* of both lists */
};

struct peer {
    struct peers *peers;
    struct timer *turn;     /* of its instance of the library */
    struct peer_list *list; /* NULL once it is closing */
    TAILQ_ENTRY(peer) entry;
    struct MHD_Connection *connection;
    int fd;
    gnutls_session_t tls;
    struct certificate *certificate;
    struct event *hangup;
    struct timer *deadline;
    bool deadline_is_final;
    bool has_shown_key;
    bool is_suspended;
    char *target; /* of the request that is being read */
    void *kept;   /* between its requests */
    void (*free_kept)(void *kept);
};

struct peer *peer_new(struct peers *peers, struct timer *turn, struct MHD_Connection *connection);
void peer_free(struct peer *peer);
struct peer *peer_of(struct MHD_Connection *connection);

/* The library frees it soon after, from the loop. */
void peer_close(struct peer *peer);
bool peer_is_closing(const struct peer *peer);

void peer_set_known(struct peer *peer);

/* Each of these replaces the deadline. */
void peer_await_request(struct peer *peer);
void peer_await_progress(struct peer *peer);

/* A short deadline that progress does not move, and its end. */
void peer_linger(struct peer *peer);
void peer_stop_lingering(struct peer *peer);

/* Only from a callback of the library about this peer, unless it is suspended already. */
void peer_suspend(struct peer *peer);
void peer_resume(struct peer *peer);

/* Suspends it for good, and leaves its socket to the caller. */
void peer_detach(struct peer *peer);

/* How long the kernel bears with a peer that takes none of what is sent. 0 is for ever. */
void peer_set_send_timeout(struct peer *peer, double seconds);
