#include "daemon/rpc/batch.h"

#include <stdlib.h>

#include "daemon/rpc/message/reply.h"

struct batch {
    struct outbox *outbox;
    struct quota *quota;
    struct evbuffer *answers; /* NULL for a lone request */
    size_t charged;
    size_t holders;
};

struct batch *batch_new(struct outbox *outbox, struct quota *quota, bool is_array)
{
    struct batch *batch = xmalloc(sizeof(*batch));

    *batch = (struct batch){outbox, quota, is_array ? xcheck(evbuffer_new()) : NULL};
    return batch_hold(batch);
}

struct batch *batch_hold(struct batch *batch)
{
    batch->holders++;
    return batch;
}

void batch_release(struct batch *batch)
{
    if (!batch || --batch->holders > 0)
        return;
    if (batch->charged > 0) {
        quota_charge(batch->quota, &batch->charged, 0);
        evbuffer_add(batch->answers, "]", 1);
        evbuffer_add_buffer(outbox_buffer(batch->outbox), batch->answers);
        outbox_end_answer(batch->outbox);
    }
    if (batch->answers)
        evbuffer_free(batch->answers);
    free(batch);
}

static struct evbuffer *start_answer(struct batch *batch)
{
    if (!batch->answers)
        return outbox_buffer(batch->outbox);
    evbuffer_add(batch->answers, batch->charged > 0 ? "," : "[", 1);
    return batch->answers;
}

static void end_answer(struct batch *batch)
{
    if (batch->answers)
        quota_charge(batch->quota, &batch->charged, evbuffer_get_length(batch->answers));
    else
        outbox_end_answer(batch->outbox);
}

void batch_add_result(struct batch *batch, const char *id, const char *result,
                      struct evbuffer *fields)
{
    reply_result(start_answer(batch), id, result, fields);
    end_answer(batch);
}

void batch_add_error(struct batch *batch, const char *id, const struct error *error)
{
    reply_error(start_answer(batch), id, error);
    end_answer(batch);
}

size_t batch_size(const struct batch *batch)
{
    return batch->charged;
}
