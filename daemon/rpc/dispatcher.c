#include "daemon/rpc/dispatcher.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/spelling.h"
#include "daemon/rpc/message/bounds.h"
#include "daemon/rpc/message/framing.h"
#include "daemon/rpc/message/reply.h"

struct dispatcher {
    const struct method_table *methods;
    struct call_list *calls;
    struct outbox *outbox;
    struct quota *quota;
    struct framing framing;
    bool is_lost;

    /* Of the line that is loaded. */
    struct token *tokens;
    const struct token *next;
    struct batch *batch;
    struct payload *payload;
    size_t charged;
};

struct dispatcher *dispatcher_new(const struct method_table *methods, struct call_list *calls,
                                  struct outbox *outbox, struct quota *quota,
                                  uint64_t max_request_size)
{
    struct dispatcher *dispatcher = xmalloc(sizeof(*dispatcher));

    *dispatcher = (struct dispatcher){methods, calls, outbox, quota, {max_request_size}};
    return dispatcher;
}

static void unload(struct dispatcher *dispatcher)
{
    quota_charge(dispatcher->quota, &dispatcher->charged, 0);
    batch_release(TAKE(dispatcher->batch));
    payload_free(TAKE(dispatcher->payload));
    free(TAKE(dispatcher->tokens));
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    unload(dispatcher);
    free(dispatcher);
}

static char *id_text(const struct token *id)
{
    return id ? xstrndup((const char *)id->text.data, id->text.size) : NULL;
}

static void refuse_line(struct dispatcher *dispatcher, const struct token *id, struct error *error)
{
    AUTO_FREE char *text = id_text(id);

    reply_error(outbox_buffer(dispatcher->outbox), text, error);
    outbox_end_answer(dispatcher->outbox);
    error_free(error);
    call_list_lose_line(dispatcher->calls);
}

void dispatcher_refuse(struct dispatcher *dispatcher, struct error *error)
{
    dispatcher->is_lost = dispatcher->framing.has_asked_for_raw;
    refuse_line(dispatcher, NULL, error);
}

/* Even a notification is answered, or its client could not tell why the connection closes. */
static void refuse_framing(struct dispatcher *dispatcher, const struct token *line,
                           struct error *error)
{
    struct request request;

    error_free(request_parse(line, &request));
    dispatcher->is_lost = true;
    refuse_line(dispatcher, request.id, error);
}

static bool is_blank(struct bytes line)
{
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] != ' ' && line.data[i] != '\t' && line.data[i] != '\r')
            return false;
    return true;
}

static struct error *check_batch(const struct dispatcher *dispatcher, const struct token *array)
{
    size_t count = 0;

    for (const struct token *item = array + 1; item < token_after(array); item = token_after(item))
        count++;
    if (count == 0)
        return error_new(ERROR_INVALID_REQUEST, "a batch must hold at least one request");
    /* Its answers are held until the last, and nothing says how large they will be. */
    if (count <= BOUND_BATCH_SIZE)
        return quota_check_room(dispatcher->quota, SIZE_MAX);
    return error_with(error_new(ERROR_TOO_LARGE,
                                "the batch has %zu requests, and none was run: send at most %d",
                                count, BOUND_BATCH_SIZE),
                      "limit", json_integer(BOUND_BATCH_SIZE));
}

void dispatcher_load(struct dispatcher *dispatcher, struct bytes line)
{
    AUTO_FREE struct token *tokens = NULL;

    if (is_blank(line))
        return;

    struct error *error = scan_json(line, &tokens);
    uint64_t size;

    if (error) {
        dispatcher_refuse(dispatcher, error);
        return;
    }
    if ((error = framing_measure(&dispatcher->framing, tokens, &size))) {
        refuse_framing(dispatcher, tokens, error);
        return;
    }

    bool is_array = tokens->type == TOKEN_ARRAY;

    if (is_array && (error = check_batch(dispatcher, tokens))) {
        refuse_line(dispatcher, NULL, error);
        return;
    }
    if (size > 0)
        dispatcher->payload = payload_new(dispatcher->quota, size);
    quota_charge(dispatcher->quota, &dispatcher->charged, tokens->span * sizeof(*tokens));
    dispatcher->batch = batch_new(dispatcher->outbox, dispatcher->quota, is_array);
    dispatcher->next = is_array ? tokens + 1 : tokens;
    dispatcher->tokens = TAKE(tokens);
}

bool dispatcher_is_busy(const struct dispatcher *dispatcher)
{
    return dispatcher->tokens;
}

struct payload *dispatcher_payload(const struct dispatcher *dispatcher)
{
    return dispatcher->payload;
}

bool dispatcher_is_lost(const struct dispatcher *dispatcher)
{
    return dispatcher->is_lost;
}

static int compare_name(const void *name, const void *method)
{
    return strcmp(name, ((const struct method *)method)->name);
}

static struct error *unknown_method(const struct dispatcher *dispatcher, const char *name)
{
    struct spelling spelling = {.typed = name};

    for (size_t i = 0; i < dispatcher->methods->count; i++)
        spelling_consider(&spelling, dispatcher->methods->rows[i].name);

    AUTO_FREE char *remedy = spelling_remedy(&spelling, "`rpc.discover` lists them");
    return error_new(ERROR_METHOD_NOT_FOUND, "there is no method `%s`: %s", name, remedy);
}

static void refuse_request(struct dispatcher *dispatcher, const struct token *id,
                           struct error *error)
{
    AUTO_FREE char *text = id_text(id);

    batch_add_error(dispatcher->batch, text, error);
    error_free(error);
}

static bool dispatch(struct dispatcher *dispatcher, const struct request *request)
{
    AUTO_FREE char *name = token_name(request->method);
    const struct method *method = bsearch(
        name, dispatcher->methods->rows, dispatcher->methods->count, sizeof(*method), compare_name);

    if (method)
        return call_list_start(dispatcher->calls, method, request, dispatcher->batch);
    dispatcher->is_lost |= framing_is_doubtful(&dispatcher->framing, dispatcher->next);
    if (request->id || dispatcher->is_lost)
        refuse_request(dispatcher, request->id, unknown_method(dispatcher, name));
    return true;
}

bool dispatcher_step(struct dispatcher *dispatcher)
{
    struct request request;
    struct error *error = request_parse(dispatcher->next, &request);

    request.payload = dispatcher->payload;
    /* What is not a request is not a notification either, so it is answered even with no id. */
    if (error) {
        dispatcher->is_lost |= framing_is_doubtful(&dispatcher->framing, dispatcher->next);
        refuse_request(dispatcher, request.id, error);
        if (!request.method || token_is(request.method, "input"))
            call_list_lose_line(dispatcher->calls);
        else if (token_is(request.method, "authenticate"))
            call_list_fail_authenticate(dispatcher->calls);
    } else if (!dispatch(dispatcher, &request)) {
        return false;
    }
    dispatcher->next = token_after(dispatcher->next);
    if (dispatcher->next == token_after(dispatcher->tokens))
        unload(dispatcher);
    return true;
}
