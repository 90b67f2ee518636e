#include "client/lib/dispatch.h"

#include <string.h>

#include "client/lib/error.h"
#include "client/lib/request.h"
#include "client/lib/wire.h"
#include "protocol/base64.h"

static void fail_protocol(struct sandboxd *client, const char *what)
{
    sandboxd_fail(client, sandboxd_error_new("protocol_error",
                                             "the peer sent %s: check that the socket is "
                                             "sandboxd's",
                                             what));
}

/* False if the data is not base64. */
static bool deliver_base64(struct sandboxd_request *request, const struct sandboxd_output *output)
{
    struct sandboxd *client = request->client;
    char *bytes = sandboxd_queue_reserve(&client->decoded, base64_decoded_bound(output->size));
    if (!bytes) {
        sandboxd_fail(client, sandboxd_error_no_memory());
        return true;
    }
    size_t size;
    if (!base64_decode(output->data, output->size, (uint8_t *)bytes, &size))
        return false;
    if (request->output)
        request->output(request->context, output->stream, bytes, size);
    sandboxd_features_consider(client, size);
    return true;
}

static bool deliver_unparsed(struct sandboxd *client, const char *line, size_t size)
{
    struct sandboxd_output output;
    if (!sandboxd_wire_match_output(line, size, &output))
        return false;
    struct sandboxd_request *request = sandboxd_request_find(client, output.request);
    return request && request->base64 && deliver_base64(request, &output);
}

static void expect_raw(struct sandboxd *client, json_t *params)
{
    const json_t *size = json_object_get(params, "size");
    if (!json_is_integer(size) || json_integer_value(size) < 0 ||
        !json_is_string(json_object_get(params, "stream"))) {
        fail_protocol(client, "output without a stream or a size");
        return;
    }
    json_decref(client->announced);
    client->announced = json_incref(params);
    client->raw_to_come = (size_t)json_integer_value(size);
}

/* They are passed on as they come, from where they were read. False if there are none. */
static bool deliver_raw(struct sandboxd *client)
{
    size_t size = client->raw_to_come;
    const char *bytes = sandboxd_transport_next_bytes(&client->transport, &size);
    if (!bytes)
        return false;
    client->raw_to_come -= size;

    const char *stream = json_string_value(json_object_get(client->announced, "stream"));
    struct sandboxd_request *request = sandboxd_request_find(
        client, json_integer_value(json_object_get(client->announced, "request")));
    if (request && request->output)
        request->output(request->context, stream, bytes, size);
    return true;
}

static struct sandboxd_request *find_notified(const struct sandboxd *client, const json_t *params)
{
    return sandboxd_request_find(client, json_integer_value(json_object_get(params, "request")));
}

static void handle_notification(const struct sandboxd *client, const char *method,
                                const json_t *params)
{
    const struct sandboxd_request *request = find_notified(client, params);
    if (request && request->notification)
        request->notification(request->context, method, params);
}

static void handle_output(struct sandboxd *client, json_t *params)
{
    if (json_is_true(json_object_get(params, "eof"))) {
        const struct sandboxd_request *request = find_notified(client, params);
        if (request && request->output)
            request->output(request->context, "socket", "", 0);
        return;
    }
    if (json_object_get(params, "size")) {
        expect_raw(client, params);
        return;
    }
    struct sandboxd_output output;
    if (!sandboxd_wire_read_output(params, &output)) {
        fail_protocol(client, "output without a stream or data");
        return;
    }
    struct sandboxd_request *request = sandboxd_request_find(client, output.request);
    if (!request || !request->output)
        return;
    if (!request->base64)
        request->output(request->context, output.stream, output.data, output.size);
    else if (!deliver_base64(request, &output))
        fail_protocol(client, "output that is not base64");
}

/* The daemon cannot read the id of a line over its limit, but it refuses such lines in order. */
static struct sandboxd_request *find_oversized(const struct sandboxd *client,
                                               const struct sandboxd_error *error)
{
    json_int_t limit = json_integer_value(json_object_get(sandboxd_error_data(error), "limit"));
    if (strcmp(sandboxd_error_kind(error), "too_large") != 0 || limit <= 0)
        return NULL;

    struct sandboxd_request *request;
    TAILQ_FOREACH(request, &client->in_flight, link) {
        if (request->line_size > (size_t)limit)
            return request;
    }
    return NULL;
}

static void handle_error(struct sandboxd *client, const json_t *id, struct sandboxd_error *error)
{
    struct sandboxd_request *request = json_is_integer(id)
                                           ? sandboxd_request_find(client, json_integer_value(id))
                                           : find_oversized(client, error);
    if (request)
        sandboxd_request_answer(request, NULL, error);
    else
        sandboxd_fail(client, error); /* some call will never be answered, and none says which */
}

static void handle_result(struct sandboxd *client, const json_t *id, json_t *result)
{
    struct sandboxd_request *request = sandboxd_request_find(client, json_integer_value(id));
    if (request && request->is_status)
        sandboxd_features_read(&client->features, result);
    if (request)
        sandboxd_request_answer(request, json_incref(result), NULL);
    else
        fail_protocol(client, "an answer to no call");
}

static void handle_message(struct sandboxd *client, const json_t *message)
{
    const char *method = json_string_value(json_object_get(message, "method"));
    const json_t *id = json_object_get(message, "id");
    const json_t *error = json_object_get(message, "error");
    json_t *result = json_object_get(message, "result");

    if (error)
        handle_error(client, id, sandboxd_error_from_json(error));
    else if (result)
        handle_result(client, id, result);
    else if (!method)
        fail_protocol(client, "a line that is not JSON-RPC");
    else if (strcmp(method, "output") == 0)
        handle_output(client, json_object_get(message, "params"));
    else
        handle_notification(client, method, json_object_get(message, "params"));
}

/* False if there is none. */
static bool handle_line(struct sandboxd *client)
{
    size_t size;
    const char *line = sandboxd_transport_next_line(&client->transport, &size);
    if (line && !deliver_unparsed(client, line, size)) {
        json_auto_t *message = json_loadb(line, size, JSON_ALLOW_NUL, NULL);
        handle_message(client, message);
    }
    return line;
}

void sandboxd_dispatch(struct sandboxd *client)
{
    client->dispatching = true;
    for (bool found = true; found && !client->failure;)
        found = client->raw_to_come > 0 ? deliver_raw(client) : handle_line(client);
    client->dispatching = false;
}
