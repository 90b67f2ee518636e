#include "daemon/gateway/http/peer.h"

#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>

/* A stranger's time for the TLS handshake and a request's head, however it trickles. */
#define HEAD_SECONDS 10.0
/* How many times the timeout a client that has shown a key may take between its requests. */
#define IDLE_FACTOR 4
#define LINGER_SECONDS 5.0
/* A client that has only closed its writing side looks like one that left. It gets quick answers.
 */
#define HANGUP_SECONDS 0.25
#define UNSENT_IN_KERNEL (512 << 10)
#define KEEPALIVE_PROBES 3

static void set_option(const struct peer *peer, int level, int name, int value)
{
    setsockopt(peer->fd, level, name, &value, sizeof(value));
}

void peer_set_send_timeout(struct peer *peer, double seconds)
{
    set_option(peer, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)(seconds * 1000));
}

/* Keep-alives find a machine that has gone while its call runs and nothing is sent. */
static void tune_socket(struct peer *peer)
{
    double timeout = peer->peers->options.timeout;
    int interval = (int)ceil(timeout / (KEEPALIVE_PROBES + 1));

    set_option(peer, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(peer, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_IN_KERNEL);
    set_option(peer, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(peer, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    set_option(peer, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(peer, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    peer_set_send_timeout(peer, timeout);
}

static void move_to(struct peer *peer, struct peer_list *list)
{
    if (peer->list) {
        TAILQ_REMOVE(peer->list, peer, entry);
        peer->peers->count--;
    }
    if ((peer->list = list)) {
        TAILQ_INSERT_TAIL(list, peer, entry);
        peer->peers->count++;
    }
}

static void on_deadline(void *context)
{
    peer_close(context);
}

static void set_final_deadline(struct peer *peer, double seconds)
{
    if (!peer->deadline_is_final)
        timer_set(peer->deadline, seconds);
    peer->deadline_is_final = true;
}

/* The library does not watch a suspended socket. More of a body is an edge too, so this looks. */
static void on_edge(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    if (poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) > 0)
        set_final_deadline(context, HANGUP_SECONDS);
}

struct peer *peer_new(struct peers *peers, struct timer *turn, struct MHD_Connection *connection)
{
    struct peer *peer = xmalloc(sizeof(*peer));

    *peer = (struct peer){peers, turn, .connection = connection};
    peer->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (peers->certificate) {
        peer->tls =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
        peer->certificate = certificate_present(peers->certificate, peer->tls);
    }
    peer->hangup = xcheck(event_new(peers->options.base, peer->fd,
                                    EV_READ | EV_CLOSED | EV_ET | EV_PERSIST, on_edge, peer));
    peer->deadline = timer_new(peers->options.base, on_deadline, peer);
    tune_socket(peer);
    move_to(peer, &peers->strangers);
    peer_await_request(peer);
    return peer;
}

void peer_free(struct peer *peer)
{
    move_to(peer, NULL);
    if (peer->kept)
        peer->free_kept(peer->kept);
    event_free(peer->hangup);
    timer_free(peer->deadline);
    certificate_release(peer->certificate);
    free(peer->target);
    free(peer);
}

struct peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void peer_close(struct peer *peer)
{
    move_to(peer, NULL);
    shutdown(peer->fd, SHUT_RDWR);
    peer_resume(peer);
}

bool peer_is_closing(const struct peer *peer)
{
    return !peer->list;
}

void peer_set_known(struct peer *peer)
{
    peer->has_shown_key = true;
    if (peer->list == &peer->peers->strangers)
        move_to(peer, &peer->peers->known);
}

void peer_await_request(struct peer *peer)
{
    double timeout = peer->peers->options.timeout;

    if (peer->list == &peer->peers->known && !peer->kept)
        move_to(peer, &peer->peers->strangers);
    peer->deadline_is_final = false;
    timer_set(peer->deadline,
              peer->has_shown_key ? IDLE_FACTOR * timeout : fmin(HEAD_SECONDS, timeout));
}

void peer_await_progress(struct peer *peer)
{
    if (!peer->deadline_is_final)
        timer_set(peer->deadline, peer->peers->options.timeout);
}

void peer_linger(struct peer *peer)
{
    set_final_deadline(peer, fmin(LINGER_SECONDS, peer->peers->options.timeout));
}

void peer_stop_lingering(struct peer *peer)
{
    peer->deadline_is_final = false;
    peer_await_progress(peer);
}

void peer_suspend(struct peer *peer)
{
    if (peer->is_suspended || peer_is_closing(peer))
        return;
    peer->is_suspended = true;
    MHD_suspend_connection(peer->connection);
    event_add(peer->hangup, NULL);
    if (!peer->deadline_is_final)
        timer_clear(peer->deadline);
}

void peer_resume(struct peer *peer)
{
    if (!peer->is_suspended)
        return;
    peer->is_suspended = false;
    MHD_resume_connection(peer->connection);
    event_del(peer->hangup);
    peer_await_progress(peer);
    timer_wake(peer->turn);
}

void peer_detach(struct peer *peer)
{
    peer_suspend(peer);
    event_del(peer->hangup);
}
