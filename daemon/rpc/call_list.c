#include "daemon/rpc/call_list.h"

#include <stdlib.h>

#include "daemon/rpc/call_private.h"
#include "daemon/rpc/message/bounds.h"

/* A handler may end any call, so each loop here takes the first of a queue and keeps no pointer. */

struct peer *peer_new(const struct peer_options *options)
{
    struct peer *peer = xcalloc(1, sizeof(*peer));

    peer->options = *options;
    TAILQ_INIT(&peer->calls);
    TAILQ_INIT(&peer->congested);
    TAILQ_INIT(&peer->open);
    return peer;
}

void peer_free(struct peer *peer)
{
    if (!peer)
        return;
    while (peer_has_calls(peer))
        call_end(TAILQ_FIRST(&peer->calls), false, NULL);
    free(peer);
}

bool peer_start_call(struct peer *peer, const struct method *method, const struct request *request,
                     struct batch *batch)
{
    size_t bound = quota_bound(peer->options.quota, BOUND_PENDING_INPUT);

    peer->is_stalled = peer->pending_input >= bound &&
                       (call_input_is_feed(method) || params_carry_bytes(method, request->params));
    if (peer->is_stalled)
        return false;
    call_start(peer, method, request, batch);
    return true;
}

static struct call *first_uninterrupted(const struct peer *peer)
{
    struct call *call;

    TAILQ_FOREACH(call, &peer->calls, link)
        if (!call->is_interrupted)
            break;
    return call;
}

void peer_cancel_calls(struct peer *peer)
{
    struct call *call;

    while ((call = first_uninterrupted(peer)))
        call_cancel(call);
}

void peer_cancel_open_calls(struct peer *peer)
{
    while (!TAILQ_EMPTY(&peer->open)) {
        struct call *call = TAILQ_FIRST(&peer->open);

        call_input_close(call, CALL_INPUT_HALF_CLOSED);
        call_cancel(call);
    }
}

void peer_half_close(struct peer *peer)
{
    while (!TAILQ_EMPTY(&peer->open)) {
        struct call *call = TAILQ_FIRST(&peer->open);

        call_input_close(call, CALL_INPUT_HALF_CLOSED);
        if (call->handler->input)
            call->handler->input(call->state);
    }
}

bool peer_is_congested(const struct peer *peer)
{
    return outbox_size(peer->options.outbox) >= BOUND_UNREAD_OUTPUT;
}

void peer_resume_output(struct peer *peer)
{
    while (!TAILQ_EMPTY(&peer->congested) && !peer_is_congested(peer))
        call_output_resume(TAILQ_FIRST(&peer->congested));
}

bool peer_has_calls(const struct peer *peer)
{
    return !TAILQ_EMPTY(&peer->calls);
}

bool peer_is_watched(const struct peer *peer)
{
    return peer->is_watched;
}
