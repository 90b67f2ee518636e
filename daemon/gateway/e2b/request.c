#include "daemon/gateway/e2b/request.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BODY_SIZE ((size_t)16 << 20)

static const struct request_handler no_handler;

void request_refuse(struct request *request, struct error *error)
{
    AUTO_ERROR struct error *shown = target_explain(&request->target, error);
    bool is_gone = request->target.port && shown->kind == ERROR_SANDBOX_LOST;

    refusal_send(request->exchange, is_gone ? MHD_HTTP_BAD_GATEWAY : 0, shown);
    error_free(error);
}

void request_answer_empty(struct request *request, json_t *result)
{
    (void)result;
    exchange_respond(request->exchange, MHD_HTTP_NO_CONTENT, NULL, (struct bytes){0});
}

/* Steps. */

static void on_answered(void *context, json_t *result, const struct error *error)
{
    struct request *request = context;

    request->outcome(request, result, error);
}

void request_try(struct request *request, const char *method, json_t *params,
                 request_outcome_fn *outcome)
{
    static const struct session_call_handler handler = {on_answered};

    request->outcome = outcome;
    session_call(request->session, method, params, &handler, request);
}

static void step_or_refuse(struct request *request, json_t *result, const struct error *error)
{
    if (error)
        request_refuse(request, error_copy(error));
    else
        request->step(request, result);
}

void request_call(struct request *request, const char *method, json_t *params,
                  request_step_fn *step)
{
    request->step = step;
    request_try(request, method, params, step_or_refuse);
}

static void on_waited(void *context)
{
    struct request *request = context;

    request->next(request);
}

void request_wait(struct request *request, double seconds, request_fn *next)
{
    if (!request->timer)
        request->timer = timer_new(exchange_base(request->exchange), on_waited, request);
    request->next = next;
    timer_set(request->timer, seconds);
}

/* Routes. */

static void collect_body(struct request *request, struct bytes bytes)
{
    if (request->text.size + bytes.size > MAX_BODY_SIZE)
        request_refuse(request, error_new(ERROR_TOO_LARGE, "the request's body is over %zu MiB",
                                          MAX_BODY_SIZE >> 20));
    else
        buffer_append(&request->text, bytes.data, bytes.size);
}

static bool has_type(const json_t *value, json_type type)
{
    if (type == JSON_REAL)
        return json_is_number(value) && json_number_value(value) >= 0;
    return type == JSON_TRUE ? json_is_boolean(value) : json_typeof(value) == type;
}

struct error *request_check_fields(json_t *object, const struct request_field *fields)
{
    static const char *const names[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "a list",
                                        [JSON_STRING] = "a string",
                                        [JSON_REAL] = "a number, and not negative",
                                        [JSON_TRUE] = "true or false"};

    for (const struct request_field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);

        if (json_is_null(value))
            json_object_del(object, field->name);
        else if (value && !has_type(value, field->type))
            return error_new(ERROR_INVALID_PARAMS, "`%s` must be %s", field->name,
                             names[field->type]);
    }
    return NULL;
}

/* The parser's own words would quote the body, which may hold secrets. */
static void parse_body(struct request *request)
{
    struct buffer *text = &request->text;

    request->body = text->size > 0
                        ? json_loadb((const char *)text->data, text->size, JSON_DECODE_ANY, NULL)
                        : json_null();
    buffer_clear(text);
    if (json_is_null(request->body))
        request->body = json_object();

    struct error *error =
        json_is_object(request->body)
            ? request_check_fields(request->body, request->fields)
            : error_new(ERROR_PARSE_ERROR,
                        "the request's body must be a JSON object, with no NUL in it");
    if (error)
        request_refuse(request, error);
    else
        request->next(request);
}

static bool match_path(const char *pattern, const char *path, char **id)
{
    const char *star = strchr(pattern, '*');

    if (!star)
        return strcmp(pattern, path) == 0;

    size_t before = (size_t)(star - pattern), after = strlen(star + 1), length = strlen(path);
    if (length <= before + after || strncmp(path, pattern, before) != 0 ||
        strcmp(path + length - after, star + 1) != 0)
        return false;
    *id = xstrndup(path + before, length - before - after);
    return true;
}

bool request_route(struct request *request, const struct request_route *routes,
                   const struct request_field *fields)
{
    static const struct request_handler reading = {collect_body, parse_body};

    for (const struct request_route *route = routes; route->method; route++) {
        if (strcmp(route->method, exchange_method(request->exchange)) != 0 ||
            !match_path(route->path, exchange_path(request->exchange), &request->id))
            continue;
        request->handler = &reading;
        request->fields = fields;
        request->next = route->serve;
        exchange_set_paused(request->exchange, false);
        return true;
    }
    return false;
}

/* Its life. */

static void on_opened(void *context, const struct error *failure)
{
    struct request *request = context;
    struct error *error = failure
                              ? error_copy(failure)
                              : target_check(&request->target, session_identity(request->session));

    if (error)
        request_refuse(request, error);
    else
        request->next(request);
}

static void on_session_drained(void *context)
{
    struct request *request = context;

    if (request->handler->drained)
        request->handler->drained(request);
}

static void on_body(void *context, struct bytes bytes)
{
    struct request *request = context;

    if (request->handler->body)
        request->handler->body(request, bytes);
}

static void on_body_ended(void *context)
{
    struct request *request = context;

    if (request->handler->body_ended)
        request->handler->body_ended(request);
}

static void on_response_drained(void *context)
{
    struct request *request = context;

    session_set_paused(request->session, false);
}

static void on_ended(void *context)
{
    struct request *request = context;

    session_free(request->session);
    if (request->handler->release)
        request->handler->release(request);
    timer_free(request->timer);
    buffer_clear(&request->text);
    json_decref(request->body);
    json_decref(request->notes);
    free(request->id);
    free(request);
}

void request_start(struct upstreams *upstreams, struct exchange *exchange,
                   const struct target *target, request_fn *serve)
{
    static const struct exchange_handler exchange_handler = {on_body, on_body_ended,
                                                             on_response_drained, on_ended};
    static const struct session_handler session_handler = {on_opened, on_session_drained};
    struct request *request = xmalloc(sizeof(*request));

    *request = (struct request){exchange, .target = *target, .notes = xcheck(json_object()),
                                .handler = &no_handler, .next = serve};
    request->session = session_open(upstreams, exchange, target->key, &session_handler, request);
    exchange_attach(exchange, &exchange_handler, request);
}
