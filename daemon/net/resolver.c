#include "daemon/net/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "daemon/base/timer.h"
#include "daemon/net/address.h"
#include "protocol/memory.h"

/* getaddrinfo() cannot be interrupted, so a cancelled lookup counts until its thread ends. */
#define MAX_THREADS 4

/* All that a thread touches. The thread and the loop each hold it, and the last one frees it. */
struct query {
    atomic_int holders;
    char *host;
    int bell; /* an eventfd, which the thread rings when it has set `status` */
    struct addresses addresses;
    atomic_int status;
};

struct lookup {
    struct resolver *resolver;
    struct query *query;
    struct event *answered; /* NULL while it waits for a thread */
    lookup_done_fn *done;   /* NULL once cancelled */
    void *context;
    TAILQ_ENTRY(lookup) entry;
};

struct resolver {
    struct event_base *base;
    TAILQ_HEAD(, lookup) lookups; /* oldest first, so those with a thread lead */
    struct timer *dispatch;
};

static void release_query(struct query *query)
{
    if (atomic_fetch_sub(&query->holders, 1) > 1)
        return;
    memory_close_at(&query->bell);
    free(query->host);
    free(query);
}

static void collect(struct addresses *addresses, const struct addrinfo *found)
{
    for (; found && addresses->count < RESOLVER_MAX_ADDRESSES; found = found->ai_next) {
        const struct sockaddr_in *ipv4 = (const void *)found->ai_addr;
        const struct sockaddr_in6 *ipv6 = (const void *)found->ai_addr;

        addresses->items[addresses->count++] =
            found->ai_family == AF_INET ? address_from_ipv4(&ipv4->sin_addr) : ipv6->sin6_addr;
    }
}

static void *resolve(void *context)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct query *query = context;
    struct addrinfo *found;
    int status = getaddrinfo(query->host, NULL, &hints, &found);

    if (status == 0) {
        collect(&query->addresses, found);
        freeaddrinfo(found);
    }
    atomic_store(&query->status, status);
    eventfd_write(query->bell, 1);
    release_query(query);
    return NULL;
}

static void free_lookup(struct lookup *lookup)
{
    TAILQ_REMOVE(&lookup->resolver->lookups, lookup, entry);
    if (lookup->answered)
        event_free(lookup->answered);
    release_query(lookup->query);
    free(lookup);
}

static void finish(struct lookup *lookup, const char *problem)
{
    struct lookup ended = *lookup;
    struct addresses addresses = lookup->query->addresses;

    timer_wake(lookup->resolver->dispatch);
    free_lookup(lookup);
    if (ended.done)
        ended.done(ended.context, &addresses, problem);
}

static void on_answered(evutil_socket_t fd, short what, void *context)
{
    struct lookup *lookup = context;
    int status = atomic_load(&lookup->query->status);

    (void)fd;
    (void)what;
    finish(lookup, status ? gai_strerror(status) : NULL);
}

/* Returns 0 or an errno. The thread takes no signals: they are the loop's. */
static int start_thread(struct query *query)
{
    sigset_t all;
    sigset_t earlier;
    pthread_t thread;

    if ((query->bell = eventfd(0, EFD_CLOEXEC)) < 0)
        return errno;
    atomic_fetch_add(&query->holders, 1);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);

    int failure = pthread_create(&thread, NULL, resolve, query);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (failure)
        atomic_fetch_sub(&query->holders, 1);
    else
        pthread_detach(thread);
    return failure;
}

static void dispatch(void *context)
{
    struct resolver *resolver = context;
    struct lookup *lookup = TAILQ_FIRST(&resolver->lookups);

    for (size_t i = 0; lookup && i < MAX_THREADS; i++, lookup = TAILQ_NEXT(lookup, entry)) {
        if (lookup->answered)
            continue;

        int failure = start_thread(lookup->query);
        if (failure) {
            finish(lookup, strerror(failure));
            return;
        }
        lookup->answered =
            xcheck(event_new(resolver->base, lookup->query->bell, EV_READ, on_answered, lookup));
        event_add(lookup->answered, NULL);
    }
}

struct resolver *resolver_new(struct event_base *base)
{
    struct resolver *resolver = xmalloc(sizeof(*resolver));

    *resolver = (struct resolver){.base = base, .dispatch = timer_new(base, dispatch, resolver)};
    TAILQ_INIT(&resolver->lookups);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    while (!TAILQ_EMPTY(&resolver->lookups))
        free_lookup(TAILQ_FIRST(&resolver->lookups));
    timer_free(resolver->dispatch);
    free(resolver);
}

struct lookup *lookup_start(struct resolver *resolver, const char *host, lookup_done_fn *done,
                            void *context)
{
    struct query *query = xmalloc(sizeof(*query));
    struct lookup *lookup = xmalloc(sizeof(*lookup));

    host += *host == '[';
    *query = (struct query){.holders = 1, .host = xstrndup(host, strcspn(host, "]")), .bell = -1};
    *lookup =
        (struct lookup){.resolver = resolver, .query = query, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&resolver->lookups, lookup, entry);
    timer_wake(resolver->dispatch);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup && lookup->answered)
        lookup->done = NULL;
    else if (lookup)
        free_lookup(lookup);
}
