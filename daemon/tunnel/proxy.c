#include "daemon/tunnel/proxy.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/container/failure.h"
#include "daemon/net/address.h"
#include "daemon/tunnel/proxy_connection.h"
#include "protocol/message.h"

#define WAITING_ACCEPTS 16
#define MAX_CONNECTIONS 256
/* Clients that are being told that there are too many. Further ones wait to be accepted. */
#define MAX_TURNED_AWAY 32
#define MAX_CONNECTIONS_IN_ALL 4096
/* The last quarter of those is for sandboxes that hold only a few. */
#define SHARED_CONNECTIONS (MAX_CONNECTIONS_IN_ALL - MAX_CONNECTIONS_IN_ALL / 4)
#define FEW_CONNECTIONS 8
/* After the guest, or the channel, had no room for another. */
#define RETRY_SECONDS 0.25

#define LOG_BURST 10
#define LOG_PERIOD_SECONDS 60.0
/* In that period. Refusals cost a sandbox nothing, and would push all others' events out. */
#define REFUSAL_EVENTS 1000

enum client_state {
    CLIENT_WAITING,
    CLIENT_SERVED,
    CLIENT_TURNED_AWAY,
};

struct client {
    struct proxy *proxy;
    struct proxy_connection *connection;
    enum client_state state;
    TAILQ_ENTRY(client) entry;
};

struct proxy_pass {
    struct proxy *proxy; /* NULL once that is gone */
    struct destination destination;
    bool any_address;
    struct timer *start;
    struct stream *listening;
    proxy_pass_fn *ready;
    void *context;
    LIST_ENTRY(proxy_pass) entry;
};

struct proxy {
    struct egress egress;
    const struct container *container;
    struct history *history;
    size_t *in_all;
    LIST_HEAD(, proxy_pass) passes;

    TAILQ_HEAD(, client) clients; /* oldest first */
    size_t count_of[CLIENT_TURNED_AWAY + 1];
    struct timer *refill;

    size_t refusals; /* in the present period of the log */
    struct timer *period;
};

/* The rules. */

static bool has_pass(const struct proxy *proxy, const struct destination *destination,
                     bool for_any_address)
{
    const struct proxy_pass *pass;

    LIST_FOREACH(pass, &proxy->passes, entry)
        if (pass->destination.port == destination->port &&
            strcmp(pass->destination.host, destination->host) == 0 &&
            (pass->any_address || !for_any_address))
            return true;
    return false;
}

static bool admits_host(void *context, const struct destination *destination)
{
    const struct client *client = context;

    return host_pattern_admits(client->proxy->egress.lease->settings->allow_hosts, destination) ||
           has_pass(client->proxy, destination, false);
}

static bool admits_address(void *context, const struct destination *destination,
                           const struct in6_addr *address)
{
    const struct client *client = context;

    return address_is_allowed(address, client->proxy->egress.config->allow_private) ||
           has_pass(client->proxy, destination, true);
}

/* The log. */

static void log_refusal(const struct proxy *proxy, const char *what)
{
    const struct lease *lease = proxy->egress.lease;
    struct log_subject subject = {caller_uid(lease->owner), lease->task_id};
    AUTO_FREE char *task = log_quote(lease->task_id);

    log_about(&subject, LOG_NOTICE, "the proxy refused task %s of %s: %s", task,
              caller_title(lease->owner), what);
}

static void end_log_period(void *context)
{
    struct proxy *proxy = context;
    size_t refusals = TAKE_LEAVING(proxy->refusals, 0);

    if (refusals <= LOG_BURST)
        return;

    AUTO_FREE char *what = xasprintf("%zu more requests were not logged", refusals - LOG_BURST);
    log_refusal(proxy, what);
}

static void on_judged(void *context, const struct destination *destination, const char *route,
                      const char *refusal)
{
    struct proxy *proxy = ((struct client *)context)->proxy;

    if (refusal && proxy->refusals++ == 0)
        timer_set(proxy->period, LOG_PERIOD_SECONDS);
    if (refusal && proxy->refusals <= LOG_BURST)
        log_refusal(proxy, refusal);
    if (!refusal || proxy->refusals <= REFUSAL_EVENTS)
        history_add(proxy->history, proxy->egress.lease, "egress",
                    json_pack("{ss si sb ss*}", "host", destination->host, "port",
                              destination->port, "allowed", !refusal, "route", route));
}

/* Clients: each is an accept that the guest was asked for, and then a connection. */

static bool has_room(const struct proxy *proxy)
{
    size_t own = proxy->count_of[CLIENT_SERVED];

    return own < MAX_CONNECTIONS &&
           *proxy->in_all < (own < FEW_CONNECTIONS ? MAX_CONNECTIONS_IN_ALL : SHARED_CONNECTIONS);
}

static void serve_or_turn_away(struct client *client)
{
    struct proxy *proxy = client->proxy;

    client->state = has_room(proxy) ? CLIENT_SERVED : CLIENT_TURNED_AWAY;
    proxy->count_of[CLIENT_WAITING]--;
    proxy->count_of[client->state]++;
    if (client->state == CLIENT_SERVED) {
        ++*proxy->in_all;
        proxy_connection_serve(client->connection);
    } else {
        proxy_connection_turn_away(client->connection);
    }
}

/* The guest accepts in order, so those before this one have connected too, if in silence. */
static void on_heard(void *context)
{
    struct client *heard = context;
    struct client *client;

    TAILQ_FOREACH(client, &heard->proxy->clients, entry) {
        if (client->state == CLIENT_WAITING)
            serve_or_turn_away(client);
        if (client == heard)
            break;
    }
    timer_wake(heard->proxy->refill);
}

static void free_client(struct client *client)
{
    struct proxy *proxy = client->proxy;

    if (client->state == CLIENT_SERVED)
        --*proxy->in_all;
    proxy->count_of[client->state]--;
    TAILQ_REMOVE(&proxy->clients, client, entry);
    proxy_connection_free(client->connection);
    free(client);
}

static void on_closed(void *context)
{
    struct client *client = context;

    if (client->state == CLIENT_WAITING)
        timer_set(client->proxy->refill, RETRY_SECONDS);
    else
        timer_wake(client->proxy->refill);
    free_client(client);
}

static bool add_client(struct proxy *proxy)
{
    static const struct proxy_connection_handler handler = {on_heard, admits_host, admits_address,
                                                            on_judged, on_closed};
    struct channel *channel = container_channel(proxy->container);
    struct client *client = xmalloc(sizeof(*client));

    *client = (struct client){.proxy = proxy};
    if (channel)
        client->connection = proxy_connection_open(&proxy->egress, channel, &handler, client);
    if (!client->connection) {
        free(client);
        return false;
    }
    TAILQ_INSERT_TAIL(&proxy->clients, client, entry);
    proxy->count_of[CLIENT_WAITING]++;
    return true;
}

static void refill(void *context)
{
    struct proxy *proxy = context;

    while (proxy->count_of[CLIENT_WAITING] < WAITING_ACCEPTS &&
           proxy->count_of[CLIENT_TURNED_AWAY] < MAX_TURNED_AWAY) {
        if (!add_client(proxy)) {
            timer_set(proxy->refill, RETRY_SECONDS);
            return;
        }
    }
}

struct proxy *proxy_new(struct event_base *base, const struct container *container,
                        const struct lease *lease, const struct config *config,
                        struct history *history, size_t *in_all)
{
    struct proxy *proxy = xmalloc(sizeof(*proxy));

    *proxy = (struct proxy){
        .egress = {base, lease, config, blocking_pool_new(base), outbound_new(base, config)},
        .container = container,
        .history = history,
        .in_all = in_all,
        .refill = timer_new(base, refill, proxy),
        .period = timer_new(base, end_log_period, proxy),
    };
    TAILQ_INIT(&proxy->clients);
    LIST_INIT(&proxy->passes);
    return proxy;
}

void proxy_serve(struct proxy *proxy, uint16_t port)
{
    proxy->egress.port = port;
    timer_wake(proxy->refill);
}

static void detach_pass(struct proxy_pass *pass)
{
    LIST_REMOVE(pass, entry);
    timer_free(pass->start);
    stream_free(pass->listening);
    pass->proxy = NULL;
}

void proxy_free(struct proxy *proxy)
{
    if (!proxy)
        return;
    while (!TAILQ_EMPTY(&proxy->clients))
        free_client(TAILQ_FIRST(&proxy->clients));
    while (!LIST_EMPTY(&proxy->passes))
        detach_pass(LIST_FIRST(&proxy->passes));
    end_log_period(proxy);
    outbound_free(proxy->egress.outbound);
    blocking_pool_free(proxy->egress.lookups);
    timer_free(proxy->refill);
    timer_free(proxy->period);
    free(proxy);
}

void proxy_review(struct proxy *proxy)
{
    struct client *next = proxy ? TAILQ_FIRST(&proxy->clients) : NULL;

    for (struct client *client; (client = next);) {
        next = TAILQ_NEXT(client, entry);
        if (!proxy_connection_is_admitted(client->connection))
            free_client(client);
    }
}

/* Passes. */

static void on_listening(void *context, struct bytes result)
{
    struct proxy_pass *pass = context;
    AUTO_ERROR struct error *error = failure_from_result(result);
    uint16_t port = (uint16_t)message_number(result, FIELD_PORT, 0);
    AUTO_FREE char *url = error ? NULL : proxy_url(port);

    stream_free(TAKE(pass->listening));
    if (!error)
        proxy_serve(pass->proxy, port);
    pass->ready(pass->context, error, url);
}

static void ask_to_listen(void *context)
{
    static const struct stream_handler handler = {.finished = on_listening};
    struct proxy_pass *pass = context;
    struct channel *channel = container_channel(pass->proxy->container);
    AUTO_BUFFER struct buffer request = {0};

    if (!channel)
        return;
    message_put_number(&request, FIELD_OPERATION, OPERATION_LISTEN);
    message_put_number(&request, FIELD_PORT, PROXY_PORT);
    pass->listening = stream_open(channel, buffer_bytes(&request), &handler, pass);
    if (pass->listening)
        return;

    AUTO_ERROR struct error *error =
        error_new(ERROR_CAPACITY, "the sandbox has too many calls in flight; wait for some to end");
    pass->ready(pass->context, error, NULL);
}

struct proxy_pass *proxy_pass_new(struct proxy *proxy, const struct destination *destination,
                                  bool any_address, proxy_pass_fn *ready, void *context)
{
    struct proxy_pass *pass = xmalloc(sizeof(*pass));

    *pass = (struct proxy_pass){
        .proxy = proxy,
        .destination = *destination,
        .any_address = any_address,
        .start = timer_new(proxy->egress.base, ask_to_listen, pass),
        .ready = ready,
        .context = context,
    };
    LIST_INSERT_HEAD(&proxy->passes, pass, entry);
    timer_wake(pass->start);
    return pass;
}

void proxy_pass_free(struct proxy_pass *pass)
{
    struct proxy *proxy = pass ? pass->proxy : NULL;

    if (proxy)
        detach_pass(pass);
    free(pass);
    proxy_review(proxy);
}

char *proxy_url(uint16_t port)
{
    return xasprintf("http://127.0.0.1:%d", port);
}
