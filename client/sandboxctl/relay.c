#include "client/sandboxctl/relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/sandboxctl/interrupt.h"
#include "client/sandboxctl/report.h"
#include "client/sandboxctl/terminal.h"
#include "client/sandboxctl/window_size.h"
#include "protocol/buffer.h"

/* No more than an empty socket takes. */
#define READ_SIZE ((size_t)128 << 10)

struct pump {
    const struct relay *relay;
    struct sandboxd *client;
    struct sandboxd_request *request;
    struct buffer input;
    struct window window;
    int status; /* not 0 once this side has failed; further output is then dropped */
};

static void count_progress(const struct pump *pump, size_t size)
{
    struct progress *progress = pump->relay->progress;
    if (!progress)
        return;
    progress->bytes += (json_int_t)size;
    progress_show(progress);
}

static void hide_progress(const struct pump *pump)
{
    if (pump->relay->progress)
        progress_hide(pump->relay->progress);
}

static int fail(const struct pump *pump, const char *action, const char *object)
{
    const char *cause = strerror(errno);
    hide_progress(pump);
    terminal_restore();
    return report_failure("cannot %s %s: %s", action, object, cause);
}

static void await_writable(int fd)
{
    struct pollfd watch = {fd, POLLOUT};
    poll(&watch, 1, -1);
}

/* It blocks, and so the socket goes unread: that is how a slow reader slows the command. */
static int write_all(const struct pump *pump, struct endpoint to, struct bytes bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(to.fd, bytes.data, bytes.size);
        if (written >= 0)
            bytes_take(&bytes, (size_t)written);
        else if (errno == EPIPE)
            return STATUS_BROKEN_PIPE;
        else if (errno != EAGAIN && errno != EINTR)
            return fail(pump, "write to", to.name);

        if (bytes.size > 0 && interrupt_received())
            return STATUS_INTERRUPTED;
        if (written < 0)
            await_writable(to.fd);
    }
    return 0;
}

static void on_output(void *context, const char *stream, const void *data, size_t size)
{
    struct pump *pump = context;
    if (pump->status)
        return;
    bool is_main = strcmp(stream, "stderr") != 0 && strcmp(stream, "progress") != 0;
    struct endpoint to = is_main ? pump->relay->output : ENDPOINT_STDERR;
    if (size == 0 && pump->relay->passes_end_on)
        shutdown(to.fd, SHUT_WR);
    pump->status = write_all(pump, to, (struct bytes){data, size});
    count_progress(pump, size);
}

static void on_notification(void *context, const char *method, const json_t *params)
{
    struct pump *pump = context;
    (void)method;
    if (!pump->status && pump->relay->notified)
        pump->status = pump->relay->notified(pump->relay->context, params);
}

static void forward_input(struct pump *pump)
{
    struct endpoint from = pump->relay->input;
    size_t room = sandboxd_request_room(pump->request);
    room = room < READ_SIZE ? room : READ_SIZE;
    uint8_t *data = buffer_reserve(&pump->input, room);
    ssize_t size = read(from.fd, data, room);
    if (size > 0)
        count_progress(pump, sandboxd_request_write(pump->request, data, (size_t)size));
    else if (size < 0 && errno != EAGAIN && errno != EINTR)
        pump->status = fail(pump, "read", from.name);
    /* Ctrl-C also ends a pipe's writer, and what that had written so far is not the whole. */
    else if (size == 0 && !interrupt_received())
        sandboxd_request_end_input(pump->request);
}

static void follow_terminal(struct pump *pump)
{
    int status = terminal_update();
    if (!pump->status)
        pump->status = status;
    window_update(&pump->window, pump->client, pump->request);
}

static void turn(struct pump *pump)
{
    short events = sandboxd_events(pump->client);
    /* Input that the socket does not take at once would have to be copied. */
    bool wants_input = sandboxd_request_room(pump->request) > 0 && !(events & POLLOUT);
    struct pollfd watches[] = {
        {sandboxd_fd(pump->client), events},
        {wants_input ? pump->relay->input.fd : -1, POLLIN},
        {terminal_fd(), POLLIN},
    };
    if (poll(watches, COUNT_OF(watches), -1) < 0 && errno != EINTR && !pump->status)
        pump->status = fail(pump, "wait for", "the daemon");
    /* First, so that what is typed after a window change meets the new size. */
    if (pump->relay->joins_terminal)
        follow_terminal(pump);
    /* A stop or a change of mode may have taken the input that was ready, and a read would block.
     */
    if (watches[1].revents && !watches[2].revents)
        forward_input(pump);
    /* A failure of the connection also ends the request, and is reported from there. */
    if (watches[0].revents)
        sandboxd_error_free(sandboxd_process(pump->client, 0));
}

static void pump_until_done(struct pump *pump)
{
    while (!sandboxd_request_done(pump->request)) {
        if (interrupt_received() && pump->relay->reads_only && !pump->status)
            pump->status = STATUS_INTERRUPTED;
        if (pump->status && pump->relay->reads_only)
            return;
        if (pump->status || interrupt_received())
            sandboxd_request_cancel(pump->request);
        if (!sandboxd_request_done(pump->request))
            turn(pump);
    }
}

static int join_terminal(struct pump *pump)
{
    const json_t *params = pump->relay->params;
    bool has_input = json_is_true(json_object_get(params, "stream_input"));
    pump->window = window_of_param(json_object_get(params, "tty"));
    return terminal_open(has_input && isatty(STDIN_FILENO));
}

static int take_answer(const struct pump *pump, json_t **result)
{
    struct sandboxd_error *error = sandboxd_request_wait(pump->request, result);
    if (error && interrupt_received() && strcmp(sandboxd_error_kind(error), "cancelled") == 0) {
        sandboxd_error_free(error);
        return STATUS_INTERRUPTED;
    }
    return error && pump->relay->report ? pump->relay->report(error) : report_error(error);
}

/* Those that the library carries as raw bytes, once it knows that it can. */
static bool streams_exact_bytes(const json_t *params)
{
    const char *encoding = json_string_value(json_object_get(params, "encoding"));
    bool streams = json_is_true(json_object_get(params, "stream")) ||
                   json_is_true(json_object_get(params, "stream_input"));
    return streams && encoding && strcmp(encoding, "base64") == 0;
}

int relay_run(struct invocation *invocation, const struct relay *relay, json_t **result)
{
    if (command_connect(invocation))
        return STATUS_FAILED;
    if (streams_exact_bytes(relay->params) && command_learn_features(invocation))
        return STATUS_FAILED;
    interrupt_catch();
    if (interrupt_received())
        return STATUS_INTERRUPTED;

    struct pump pump = {relay, invocation->client};
    if (report_error(sandboxd_start(pump.client, relay->method, relay->params, on_output, &pump,
                                    &pump.request)))
        return STATUS_FAILED;
    sandboxd_request_on_notification(pump.request, on_notification);

    /* A closed pipe still ends the program, but only after the call has ended. */
    sighandler_t on_broken_pipe = signal(SIGPIPE, SIG_IGN);
    if (relay->joins_terminal)
        pump.status = join_terminal(&pump);
    pump_until_done(&pump);
    hide_progress(&pump);
    terminal_restore();
    window_close(&pump.window);
    signal(SIGPIPE, on_broken_pipe);

    int status = pump.status ? pump.status : take_answer(&pump, result);
    sandboxd_request_free(pump.request);
    buffer_clear(&pump.input);
    return status;
}
