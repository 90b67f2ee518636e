/*
 * Raw bytes through a whole connection. The input is a script: each step picks a line, and bytes to
 * follow it that hold a request. So it is known what must arrive, and that the request never runs.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/rpc/call.h"
#include "daemon/rpc/connection.h"
#include "tests/fuzz/harness.h"

#define LIMIT 65536
#define MAX_STEPS 16
#define LARGE_UNIT 256

#define CALL(method) "{\"jsonrpc\":\"2.0\",\"method\":\"" method "\""
#define BAIT "\n" CALL("bait") "}\n"
#define SINK CALL("sink") ",\"id\":1,\"params\":{\"stream_input\":true,\"encoding\":\"raw\"}}\n"
#define INPUT CALL("input") ",\"params\":{\"request\":1,\"eof\":true,"

enum fate {
    DELIVERED,
    SKIPPED,
    CLOSES,
};

/* The size stands between `head` and `tail`. */
static const struct shape {
    const char *head;
    const char *tail;
    enum fate fate;
} shapes[] = {
    {SINK INPUT "\"size\":", "}}\n", DELIVERED},
    {SINK INPUT "\"s\\u0069ze\": ", " },\"id\":2}\r\n", DELIVERED},
    {INPUT "\"size\":", "}}\n", SKIPPED},
    {INPUT "\"size\":", ",\"data\":\"a\"}}\n", SKIPPED},
    {INPUT "\"size\":", ",\"unknown\":1}}\n", SKIPPED},
    {INPUT "\"size\":", "},\"id\":[]}\n", SKIPPED},
    {"{\"params\":{\"size\":", "},\"method\":\"\\u0069nput\"}\n", SKIPPED},
    {INPUT "\"size\":", ".5}}\n", CLOSES},
    {INPUT "\"size\":-1", "}}\n", CLOSES},
    {INPUT "\"size\":100000", "}}\n", CLOSES},
    {INPUT "\"size\":\"", "\"}}\n", CLOSES},
    {INPUT "\"size\":0,\"size\":", "}}\n", CLOSES},
    {CALL("input") ",\"size\":", "}\n", CLOSES},
    {"[" INPUT "\"size\":", "}}]\n", CLOSES},
    {SINK INPUT "\"size\":", "}\n", CLOSES},
    {SINK CALL("inptu") ",\"params\":{\"size\":", "}}\n", CLOSES},
};

struct run {
    struct event_base *base;
    struct connection *connection;
    int fd;
    struct buffer received;
    bool script_has_ended; /* what follows is any bytes at all, of which nothing is expected */
};

static struct run run;

static void on_sink_input(void *call)
{
    struct evbuffer *input = call_input(call);
    size_t size = evbuffer_get_length(input);

    if (size > 0 && !run.script_has_ended)
        buffer_append(&run.received, evbuffer_pullup(input, -1), size);
    evbuffer_drain(input, size);
    call_input_taken(call);
    if (call_input_state(call) != CALL_INPUT_OPEN)
        call_answer(call, json_object());
}

static struct call_status handle_sink(struct call *call, void *context)
{
    static const struct call_handler handler = {.input = on_sink_input};

    (void)context;
    return call_defer(call, &handler, call);
}

static struct call_status handle_input(struct call *call, void *context)
{
    struct call *target = call_find(call, "request");

    (void)context;
    return target ? call_feed(call, target, call_boolean(call, "eof", false))
                  : call_fail(call, error_new(ERROR_NOT_FOUND, "there is no such call"));
}

static struct call_status handle_bait(struct call *call, void *context)
{
    (void)context;
    REQUIRE(run.script_has_ended);
    return call_answer(call, json_object());
}

static struct call_status handle_end(struct call *call, void *context)
{
    (void)context;
    run.script_has_ended = true;
    return call_answer(call, json_object());
}

static const struct param input_params[] = {
    {"request", PARAM_REQUEST, .required = true},
    {"data", PARAM_BYTES},
    {"size", PARAM_COUNT},
    {"eof", PARAM_BOOLEAN},
    PARAM_ENCODING,
    {0},
};
static const struct param sink_params[] = {{"stream_input", PARAM_BOOLEAN}, PARAM_ENCODING, {0}};
static const struct method methods[] = {
    {"bait", .handle = handle_bait},
    {"end", .handle = handle_end},
    {"input", input_params, .handle = handle_input, .always_admitted = true},
    {"sink", sink_params, .handle = handle_sink},
};

struct script {
    struct buffer stream;
    struct buffer expected;
    bool closes;
};

static void put(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

/* A step is a shape, a count, and that many bytes. An odd shape repeats them, to fill reads. */
static void add_step(struct script *script, struct bytes *rest)
{
    const uint8_t *step = bytes_take(rest, 2).data;
    const struct shape *shape = &shapes[step[0] / 2 % COUNT_OF(shapes)];
    struct bytes given = bytes_take(rest, step[1]);
    struct buffer bytes = {0};

    do {
        buffer_append(&bytes, given.data, given.size);
        put(&bytes, BAIT);
    } while (step[0] % 2 && bytes.size + given.size + strlen(BAIT) < (size_t)step[1] * LARGE_UNIT);

    AUTO_FREE char *line = xasprintf("%s%zu%s", shape->head, bytes.size, shape->tail);

    put(&script->stream, line);
    buffer_append(&script->stream, bytes.data, bytes.size);
    script->closes |= shape->fate == CLOSES;
    if (shape->fate == DELIVERED && !script->closes)
        buffer_append(&script->expected, bytes.data, bytes.size);
    buffer_clear(&bytes);
}

/* The first byte is the count of steps. */
static struct script read_script(struct bytes rest)
{
    struct script script = {0};
    int steps = rest.size > 0 ? *bytes_take(&rest, 1).data % MAX_STEPS : 0;

    while (steps-- > 0 && rest.size >= 2)
        add_step(&script, &rest);
    put(&script.stream, CALL("end") "}\n");
    buffer_append(&script.stream, rest.data, rest.size);
    return script;
}

static void on_finished(void *owner)
{
    (void)owner;
    connection_free(TAKE(run.connection));
}

static void turn(void)
{
    char answers[4096];

    event_base_loop(run.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    while (recv(run.fd, answers, sizeof(answers), 0) > 0)
        continue;
}

/* A connection that never finishes is found by the fuzzer's timeout. */
static void play(struct bytes stream)
{
    struct pieces pieces = harness_cut(stream);

    for (struct bytes piece; harness_next_piece(&pieces, &piece);) {
        while (piece.size > 0 && run.connection) {
            ssize_t sent = send(run.fd, piece.data, piece.size, MSG_NOSIGNAL);

            bytes_take(&piece, sent > 0 ? (size_t)sent : 0);
            turn();
        }
    }
    shutdown(run.fd, SHUT_WR);
    for (int turns = 0; run.connection; turns++) {
        /* The bytes after the script may have started a call that waits. */
        if (run.script_has_ended && turns > MAX_STEPS)
            connection_cancel_calls(run.connection);
        turn();
    }
}

static void on_lost_rights(void *owner)
{
    (void)owner;
}

static void serve(struct bytes stream)
{
    static const struct method_table table = {methods, COUNT_OF(methods)};
    static const struct server_options server = {&table, .max_request_size = LIMIT};
    AUTO_CALLER const struct caller *caller = caller_new_user(getuid(), getgid());
    struct connection_options options = {run.base,
                                         &server,
                                         hangups_new(run.base),
                                         .caller = caller,
                                         .finished = on_finished,
                                         .lost_rights = on_lost_rights};
    struct quotas *quotas = quotas_new(LIMIT);
    int pair[2];

    REQUIRE(options.hangups && !quota_connect(quotas, caller, &options.quota));
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    run.fd = pair[0];
    run.connection = connection_new(pair[1], &options);
    play(stream);
    REQUIRE(quotas_load(quotas).bytes == 0 && quotas_load(quotas).calls == 0);
    close(run.fd);
    quota_disconnect(options.quota);
    quotas_free(quotas);
    hangups_free(options.hangups);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct script script = read_script((struct bytes){data, size});

    run = (struct run){xcheck(event_base_new())};
    serve(buffer_bytes(&script.stream));
    REQUIRE(run.script_has_ended == !script.closes);
    REQUIRE(harness_same_bytes(buffer_bytes(&run.received), buffer_bytes(&script.expected)));
    event_base_free(run.base);
    buffer_clear(&run.received);
    buffer_clear(&script.stream);
    buffer_clear(&script.expected);
    return 0;
}
