#include "daemon/net/transfers.h"

#include <stdlib.h>

#include "protocol/memory.h"

struct transfers {
    struct event_base *base;
    CURLM *multi;
    struct event *timer;
    transfers_done_fn *done;
};

/* Serves the timer too: its descriptor, -1, is CURL_SOCKET_TIMEOUT. */
static void on_activity(evutil_socket_t fd, short what, void *context)
{
    struct transfers *transfers = context;
    int ready = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    const CURLMsg *message;
    int count;

    curl_multi_socket_action(transfers->multi, fd, ready, &count);
    while ((message = curl_multi_info_read(transfers->multi, &count))) {
        char *owner;

        if (message->msg != CURLMSG_DONE)
            continue;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        transfers->done(owner, message->data.result);
    }
}

static int watch_socket(CURL *easy, curl_socket_t fd, int wanted, void *context, void *watching)
{
    struct transfers *transfers = context;
    short what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event = NULL;

    (void)easy;
    if (watching)
        event_free(watching);
    if (wanted != CURL_POLL_REMOVE) {
        event = xcheck(event_new(transfers->base, fd, what | EV_PERSIST, on_activity, transfers));
        event_add(event, NULL);
    }
    curl_multi_assign(transfers->multi, fd, event);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    struct transfers *transfers = context;

    (void)multi;
    if (milliseconds < 0)
        return evtimer_del(transfers->timer);
    return evtimer_add(transfers->timer,
                       (&(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000}));
}

struct transfers *transfers_new(struct event_base *base, long max_idle_connections,
                                transfers_done_fn *done)
{
    struct transfers *transfers = xmalloc(sizeof(*transfers));
    CURLM *multi = xcheck(curl_global_init(CURL_GLOBAL_DEFAULT) ? NULL : curl_multi_init());

    *transfers =
        (struct transfers){base, multi, xcheck(evtimer_new(base, on_activity, transfers)), done};
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, max_idle_connections);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, transfers);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, transfers);
    return transfers;
}

void transfers_free(struct transfers *transfers)
{
    if (!transfers)
        return;
    curl_multi_cleanup(transfers->multi);
    curl_global_cleanup();
    event_free(transfers->timer);
    free(transfers);
}

CURLMcode transfers_add(struct transfers *transfers, CURL *easy)
{
    return curl_multi_add_handle(transfers->multi, easy);
}

void transfers_remove(struct transfers *transfers, CURL *easy)
{
    curl_multi_remove_handle(transfers->multi, easy);
}
