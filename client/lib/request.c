#include "client/lib/request.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/error.h"
#include "client/lib/wire.h"

/* Unconfirmed input is kept small, so that the daemon goes on reading and a cancel gets through. */
#define INPUT_PIECE_SIZE ((size_t)64 << 10)
#define RAW_PIECE_SIZE ((size_t)128 << 10)
#define MAX_UNCONFIRMED_PIECES 8
#define MAX_ROOM (MAX_UNCONFIRMED_PIECES * INPUT_PIECE_SIZE)

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool is_method(const char *method, const char *name)
{
    return method && strcmp(method, name) == 0;
}

static bool streams(const char *method, const json_t *params, const char *flag)
{
    return is_method(method, "connect") || json_is_true(json_object_get(params, flag));
}

struct sandboxd_request *sandboxd_request_find(const struct sandboxd *client, json_int_t id)
{
    struct sandboxd_request *request;
    TAILQ_FOREACH(request, &client->in_flight, link) {
        if (request->id == id)
            return request;
    }
    return NULL;
}

/* The length of the line that the outgoing queue holds after its first `queued` bytes. */
static size_t last_line_size(const struct sandboxd *client, size_t queued)
{
    return sandboxd_queue_size(&client->transport.outgoing) - queued - 1;
}

static void enlist(struct sandboxd *client, struct sandboxd_request *request, size_t queued)
{
    request->client = client;
    request->line_size = last_line_size(client, queued);
    TAILQ_INSERT_TAIL(&client->in_flight, request, link);
}

static struct sandboxd_error *queue_call(struct sandboxd *client, struct sandboxd_request *request,
                                         const char *method, const json_t *params)
{
    struct sandboxd_queue *outgoing = &client->transport.outgoing;
    size_t queued = sandboxd_queue_size(outgoing);
    json_error_t problem;
    json_auto_t *message = json_pack_ex(&problem, 0, "{s:s, s:I, s:s, s:O*}", "jsonrpc", "2.0",
                                        "id", request->id, "method", method, "params", params);
    if (!message && json_error_code(&problem) == json_error_out_of_memory)
        return sandboxd_error_no_memory();
    if (!message || !sandboxd_wire_put(outgoing, message))
        return sandboxd_error_new("invalid_use", "the call cannot be written as JSON: its method "
                                                 "and parameters must be valid UTF-8");

    request->error =
        sandboxd_features_check(&client->features, message, last_line_size(client, queued));
    if (!request->error)
        return NULL;

    /* A call that does nothing stands in, so that the error comes as any answer does. */
    json_auto_t *nothing = json_pack("{s:s, s:I, s:s, s:{s:i}}", "jsonrpc", "2.0", "id",
                                     request->id, "method", "cancel", "params", "request", 0);
    outgoing->end = outgoing->start + queued;
    request->is_status = false;
    return nothing && sandboxd_wire_put(outgoing, nothing) ? NULL : sandboxd_error_no_memory();
}

/* Streamed output in base64 is the same bytes to the caller as raw output. */
static struct sandboxd_error *queue_fastest(struct sandboxd *client,
                                            struct sandboxd_request *request, const char *method,
                                            const json_t *params)
{
    if (!client->features.raw || !request->base64 || !streams(method, params, "stream"))
        return queue_call(client, request, method, params);

    json_auto_t *raw = json_copy((json_t *)params);
    if (json_object_set_new(raw, "encoding", json_string("raw")) < 0)
        return sandboxd_error_no_memory();
    return queue_call(client, request, method, raw);
}

static struct sandboxd_error *check_call(const char *method, const json_t *params)
{
    if (params && !json_is_object(params))
        return sandboxd_error_new("invalid_use", "a call's parameters must be a JSON object");

    /* The daemon would take the next calls for its bytes. */
    const json_t *size = json_object_get(params, "size");
    if (size && !json_is_null(size) && is_method(method, "input"))
        return sandboxd_error_new("invalid_use", "`input` cannot have `size` here: give `data`");
    return NULL;
}

static void destroy(struct sandboxd_request *request)
{
    json_decref(request->result);
    sandboxd_error_free(request->error);
    free(request);
}

struct sandboxd_error *sandboxd_start(struct sandboxd *client, const char *method,
                                      const json_t *params, sandboxd_output_callback *output,
                                      void *context, struct sandboxd_request **started)
{
    *started = NULL;
    if (client->failure)
        return sandboxd_error_copy(client->failure);
    struct sandboxd_error *error = check_call(method, params);
    if (error)
        return error;
    struct sandboxd_request *request = malloc(sizeof(*request));
    if (!request)
        return sandboxd_error_no_memory();

    const json_t *encoding = json_object_get(params, "encoding");
    bool takes_input = streams(method, params, "stream_input");
    *request = (struct sandboxd_request){
        .id = ++client->last_id,
        .output = output,
        .context = context,
        .base64 = is_text(encoding, "base64") || is_text(encoding, "raw"),
        .is_status = is_method(method, "status"),
        .input = takes_input ? SANDBOXD_INPUT_OPEN : SANDBOXD_INPUT_CLOSED,
    };
    size_t queued = sandboxd_queue_size(&client->transport.outgoing);
    error = queue_fastest(client, request, method, params);
    if (error) {
        destroy(request);
        return error;
    }
    enlist(client, request, queued);
    sandboxd_transport_send(&client->transport);
    *started = request;
    return NULL;
}

void sandboxd_request_on_notification(struct sandboxd_request *request,
                                      sandboxd_notification_callback *notification)
{
    request->notification = notification;
}

static void send_piece(struct sandboxd_request *target, const void *data, size_t size, bool eof)
{
    struct sandboxd *client = target->client;
    struct sandboxd_queue *outgoing = &client->transport.outgoing;
    size_t queued = sandboxd_queue_size(outgoing);
    json_int_t id = ++client->last_id;

    bool raw = client->features.raw && !eof;
    struct sandboxd_request *piece = malloc(sizeof(*piece));
    if (!piece || !(raw ? sandboxd_wire_put_raw_input(outgoing, id, target->id, size)
                        : sandboxd_wire_put_input(outgoing, id, target->id, data, size, eof))) {
        free(piece);
        sandboxd_fail(client, sandboxd_error_no_memory());
        return;
    }
    *piece = (struct sandboxd_request){.id = id, .unowned = true, .feeds = target->id};
    target->unconfirmed_pieces++;
    enlist(client, piece, queued);
    if (!sandboxd_transport_send_with(&client->transport, data, raw ? size : 0))
        sandboxd_fail(client, sandboxd_error_no_memory());
}

static size_t piece_size(const struct sandboxd *client)
{
    const struct sandboxd_features *features = &client->features;
    return features->raw ? MIN(RAW_PIECE_SIZE, features->max_request_size) : INPUT_PIECE_SIZE;
}

size_t sandboxd_request_room(const struct sandboxd_request *request)
{
    if (request->input != SANDBOXD_INPUT_OPEN)
        return 0;

    size_t pieces = MAX_UNCONFIRMED_PIECES - request->unconfirmed_pieces;
    return MIN(pieces * piece_size(request->client), MAX_ROOM);
}

size_t sandboxd_request_write(struct sandboxd_request *request, const void *data, size_t size)
{
    size_t room = sandboxd_request_room(request), taken = 0;
    size = MIN(size, room);
    if (size > 0)
        sandboxd_features_consider(request->client, size);
    while (taken < size && request->client) {
        size_t piece = MIN(size - taken, piece_size(request->client));
        send_piece(request, (const char *)data + taken, piece, false);
        taken += piece;
    }
    return taken;
}

static void send_eof_when_due(struct sandboxd_request *request)
{
    if (request->input != SANDBOXD_INPUT_ENDING || request->unconfirmed_pieces > 0)
        return;
    request->input = SANDBOXD_INPUT_CLOSED;
    send_piece(request, "", 0, true);
}

void sandboxd_request_end_input(struct sandboxd_request *request)
{
    if (request->input == SANDBOXD_INPUT_OPEN)
        request->input = SANDBOXD_INPUT_ENDING;
    send_eof_when_due(request);
}

void sandboxd_request_cancel(struct sandboxd_request *request)
{
    struct sandboxd *client = request->client;
    if (!client || request->cancelled)
        return;
    request->cancelled = true;
    request->input = SANDBOXD_INPUT_CLOSED;
    if (sandboxd_wire_put_cancel(&client->transport.outgoing, request->id))
        sandboxd_transport_send(&client->transport);
    else
        sandboxd_fail(client, sandboxd_error_no_memory());
}

/* Takes `error`, the answer to a piece of the target's input. */
static void settle_piece(struct sandboxd_request *target, struct sandboxd_error *error)
{
    target->unconfirmed_pieces--;
    if (!error) {
        send_eof_when_due(target);
        return;
    }

    /* A call that ends before its input does is no failure: its own answer tells the rest. */
    target->input = SANDBOXD_INPUT_CLOSED;
    if (target->cancelled || strcmp(sandboxd_error_kind(error), "not_found") == 0) {
        sandboxd_error_free(error);
        return;
    }
    sandboxd_error_free(target->error);
    target->error = error;
    sandboxd_request_cancel(target);
}

static void conclude(struct sandboxd_request *request, json_t *result, struct sandboxd_error *error)
{
    TAILQ_REMOVE(&request->client->in_flight, request, link);
    request->client = NULL;
    request->input = SANDBOXD_INPUT_CLOSED;
    request->result = result;
    if (request->error)
        sandboxd_error_free(error);
    else
        request->error = error;
    if (request->unowned)
        destroy(request);
}

void sandboxd_request_answer(struct sandboxd_request *request, json_t *result,
                             struct sandboxd_error *error)
{
    struct sandboxd_request *target =
        request->feeds ? sandboxd_request_find(request->client, request->feeds) : NULL;
    conclude(request, result, target ? NULL : error);
    if (target)
        settle_piece(target, error);
}

void sandboxd_request_fail_all(struct sandboxd *client, const struct sandboxd_error *error)
{
    struct sandboxd_request *next = TAILQ_FIRST(&client->in_flight);
    while (next) {
        struct sandboxd_request *request = next;
        next = TAILQ_NEXT(request, link);
        conclude(request, NULL, sandboxd_error_copy(error));
    }
}

bool sandboxd_request_done(const struct sandboxd_request *request)
{
    return !request->client;
}

struct sandboxd_error *sandboxd_request_wait(struct sandboxd_request *request, json_t **result)
{
    if (result)
        *result = NULL;
    while (request->client) {
        struct sandboxd_error *error = sandboxd_process(request->client, -1);
        if (error && request->client)
            return error;
        sandboxd_error_free(error);
    }
    if (request->error)
        return sandboxd_error_copy(request->error);
    if (result)
        *result = json_incref(request->result);
    return NULL;
}

void sandboxd_request_free(struct sandboxd_request *request)
{
    if (!request)
        return;
    sandboxd_request_cancel(request);
    if (!request->client) {
        destroy(request);
        return;
    }
    request->output = NULL;
    request->notification = NULL;
    request->unowned = true;
}
