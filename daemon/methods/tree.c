/* The methods that look at or change a file tree. */
#include "daemon/methods/guest/exchange.h"
#include "daemon/methods/guest/file_entry.h"
#include "protocol/message.h"

#define DEFAULT_LIMIT 10000
/* It also bounds how long the loop spends on turning one page into JSON. */
#define MAX_PAGE_SIZE ((uint64_t)2 << 20)

static void put_request(struct buffer *request, enum operation operation, const struct call *call)
{
    message_put_number(request, FIELD_OPERATION, operation);
    message_put_string(request, FIELD_PATH, call_string(call, "path", NULL));
    message_put_string(request, FIELD_USER, call_string(call, "user", NULL));
    if (call_boolean(call, "recursive", false))
        message_put_number(request, FIELD_RECURSIVE, 1);
}

static void answer_if_sound(struct call *call, json_t *answer)
{
    if (answer)
        call_answer(call, answer);
    else
        call_fail(call, error_new(ERROR_INTERNAL, "the sandbox's guest sent a malformed entry"));
}

static struct error *compose_stat(struct exchange *exchange, struct buffer *request)
{
    put_request(request, OPERATION_STAT, exchange->call);
    return NULL;
}

static void finish_stat(struct exchange *exchange, struct bytes result)
{
    answer_if_sound(exchange->call, entry_status_to_json(result));
}

struct call_status method_stat(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_stat,
        .finish = finish_stat,
    };

    return exchange_start(call, context, &kind);
}

static char *name_in_cursor(const struct call *call)
{
    const char *cursor = call_string(call, "cursor", NULL);

    return cursor ? entry_name_of_cursor(cursor) : NULL;
}

static struct error *compose_list(struct exchange *exchange, struct buffer *request)
{
    AUTO_FREE char *after = name_in_cursor(exchange->call);

    exchange->max_output = MAX_PAGE_SIZE;
    put_request(request, OPERATION_LIST_DIR, exchange->call);
    message_put_number(request, FIELD_LENGTH, call_number(exchange->call, "limit", DEFAULT_LIMIT));
    message_put_number(request, FIELD_MAX_OUTPUT, exchange->max_output);
    message_put_string(request, FIELD_NAME, after);
    return NULL;
}

static void finish_list(struct exchange *exchange, struct bytes result)
{
    struct call *call = exchange->call;
    AUTO_FREE char *after = name_in_cursor(call);
    struct entry_query query = {after, call_number(call, "limit", DEFAULT_LIMIT),
                                call_boolean(call, "recursive", false)};

    answer_if_sound(call, entry_page_to_json(buffer_bytes(&exchange->kept[0]),
                                             message_has(result, FIELD_MORE), &query));
}

struct call_status method_list_dir(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_list,
        .finish = finish_list,
    };
    AUTO_FREE char *after = name_in_cursor(call);

    if (call_number(call, "limit", DEFAULT_LIMIT) == 0)
        return call_fail(call, error_param(ERROR_INVALID_PARAMS, "limit",
                                           "limit must be 1 or more; leave it out for %d",
                                           DEFAULT_LIMIT));
    if (call_has(call, "cursor") && !after)
        return call_fail(call, error_param(ERROR_INVALID_PARAMS, "cursor",
                                           "cursor must be one that list_dir gave; leave it out "
                                           "to start from the first entry"));
    return exchange_start(call, context, &kind);
}

static struct error *compose_make_dir(struct exchange *exchange, struct buffer *request)
{
    put_request(request, OPERATION_MAKE_DIR, exchange->call);
    if (call_has(exchange->call, "mode"))
        message_put_number(request, FIELD_MODE, call_number(exchange->call, "mode", 0));
    return NULL;
}

struct call_status method_make_dir(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_make_dir,
        .finish = exchange_finish_empty,
    };

    return exchange_start(call, context, &kind);
}

static struct error *compose_make_link(struct exchange *exchange, struct buffer *request)
{
    put_request(request, OPERATION_MAKE_LINK, exchange->call);
    message_put_string(request, FIELD_TARGET, call_string(exchange->call, "target", NULL));
    return NULL;
}

struct call_status method_make_link(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_make_link,
        .finish = exchange_finish_empty,
    };

    return exchange_start(call, context, &kind);
}

static struct error *compose_remove(struct exchange *exchange, struct buffer *request)
{
    put_request(request, OPERATION_REMOVE, exchange->call);
    return NULL;
}

struct call_status method_remove(struct call *call, void *context)
{
    static const struct exchange_kind kind = {
        .hold = HOLD_USE,
        .compose = compose_remove,
        .finish = exchange_finish_empty,
    };

    return exchange_start(call, context, &kind);
}
