#include "daemon/rpc/dispatcher.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/spelling.h"
#include "daemon/rpc/message/bounds.h"
#include "daemon/rpc/message/reply.h"

struct dispatcher {
    const struct method_table *methods;
    struct call_list *calls;
    struct outbox *outbox;
    struct quota *quota;

    /* Of the line that is loaded. */
    struct token *tokens;
    const struct token *next;
    struct batch *batch;
    size_t charged;
};

struct dispatcher *dispatcher_new(const struct method_table *methods, struct call_list *calls,
                                  struct outbox *outbox, struct quota *quota)
{
    struct dispatcher *dispatcher = xmalloc(sizeof(*dispatcher));

    *dispatcher = (struct dispatcher){methods, calls, outbox, quota};
    return dispatcher;
}

static void unload(struct dispatcher *dispatcher)
{
    quota_charge(dispatcher->quota, &dispatcher->charged, 0);
    batch_release(TAKE(dispatcher->batch));
    free(TAKE(dispatcher->tokens));
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    unload(dispatcher);
    free(dispatcher);
}

void dispatcher_refuse(struct dispatcher *dispatcher, struct error *error)
{
    reply_error(outbox_buffer(dispatcher->outbox), NULL, error);
    outbox_end_line(dispatcher->outbox, OUTBOX_ANSWER);
    error_free(error);
    call_list_lose_line(dispatcher->calls);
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
    bool is_array = !error && tokens->type == TOKEN_ARRAY;

    if (is_array)
        error = check_batch(dispatcher, tokens);
    if (error) {
        dispatcher_refuse(dispatcher, error);
        return;
    }
    quota_charge(dispatcher->quota, &dispatcher->charged, tokens->span * sizeof(*tokens));
    dispatcher->batch = batch_new(dispatcher->outbox, dispatcher->quota, is_array);
    dispatcher->next = is_array ? tokens + 1 : tokens;
    dispatcher->tokens = TAKE(tokens);
}

bool dispatcher_is_busy(const struct dispatcher *dispatcher)
{
    return dispatcher->tokens;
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
    AUTO_FREE char *text = id ? xstrndup((const char *)id->text.data, id->text.size) : NULL;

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
    if (request->id)
        refuse_request(dispatcher, request->id, unknown_method(dispatcher, name));
    return true;
}

bool dispatcher_step(struct dispatcher *dispatcher)
{
    struct request request;
    struct error *error = request_parse(dispatcher->next, &request);

    /* What is not a request is not a notification either, so it is answered even with no id. */
    if (error) {
        refuse_request(dispatcher, request.id, error);
        if (!request.method || token_is(request.method, "input"))
            call_list_lose_line(dispatcher->calls);
    } else if (!dispatch(dispatcher, &request)) {
        return false;
    }
    dispatcher->next = token_after(dispatcher->next);
    if (dispatcher->next == token_after(dispatcher->tokens))
        unload(dispatcher);
    return true;
}
