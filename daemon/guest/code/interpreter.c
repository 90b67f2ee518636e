#include "daemon/guest/code/interpreter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/guest/operation/run.h"
#include "daemon/guest/process/worker_call.h"
#include "protocol/embed.h"

struct bytes interpreter_text(void);
EMBED_FILE(interpreter_text, "daemon/guest/code/interpreter.py")

/* The program comes over the socket: as an argument, `ps` would show it and `pkill -f` match it. */
#define BOOTSTRAP "exec(compile(__import__('os').read(0, %zu), '<sandboxd>', 'exec'), {})"

struct interpreter {
    struct guest *guest;
    loop_fn *changed; /* NULL once its owner has let go */
    void *context;
    struct run *run;
    struct watch socket;
    struct idle_pipe {
        struct loop *loop;
        struct watch watch;
    } pipes[INTERPRETER_OUTPUTS];
    struct buffer ending;
    struct stream *waiter;
};

static void destroy(struct interpreter *interpreter)
{
    struct loop *loop = interpreter->guest->loop;

    if (interpreter->waiter)
        stream_finish(interpreter->waiter, (struct bytes){0});
    loop_close(loop, &interpreter->socket);
    for (size_t i = 0; i < INTERPRETER_OUTPUTS; i++)
        pipe_discard(loop, interpreter_lend_pipe(interpreter, i).fd);
    buffer_clear(&interpreter->ending);
    free(interpreter);
}

static void on_socket(void *context)
{
    struct interpreter *interpreter = context;

    if (interpreter->changed)
        interpreter->changed(interpreter->context);
}

static void on_done(void *context, struct buffer *result)
{
    struct interpreter *interpreter = context;

    interpreter->run = NULL;
    interpreter->ending = TAKE_LEAVING(*result, (struct buffer){0});
    if (interpreter->changed)
        interpreter->changed(interpreter->context);
    else
        destroy(interpreter);
}

static void on_idle_output(void *context)
{
    struct idle_pipe *pipe = context;

    if (!pipe_discard_some(pipe->watch.fd))
        loop_unwatch(pipe->loop, &pipe->watch);
}

struct pipe_end interpreter_lend_pipe(struct interpreter *interpreter, size_t index)
{
    struct idle_pipe *pipe = &interpreter->pipes[index];

    loop_unwatch(interpreter->guest->loop, &pipe->watch);
    return (struct pipe_end){TAKE_FD(pipe->watch.fd)};
}

void interpreter_return_pipe(struct interpreter *interpreter, size_t index, struct pipe_end end)
{
    struct idle_pipe *pipe = &interpreter->pipes[index];

    *pipe = (struct idle_pipe){interpreter->guest->loop, {on_idle_output, pipe, end.fd}};
    if (end.fd >= 0 && !loop_watch(pipe->loop, &pipe->watch, EPOLLIN))
        memory_close_at(&pipe->watch.fd);
}

/* False, with errno, on failure. */
static bool open_streams(struct interpreter *interpreter, int *streams)
{
    struct bytes program = interpreter_text();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    interpreter->socket.fd = ends[0];
    streams[STDIN_FILENO] = ends[1];
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
        write(ends[0], program.data, program.size) != (ssize_t)program.size)
        return false;
    for (size_t i = 0; i < INTERPRETER_OUTPUTS; i++)
        if (!pipe_open_output(NULL, &interpreter->pipes[i].watch.fd, &streams[STDOUT_FILENO + i]))
            return false;
    return loop_watch(interpreter->guest->loop, &interpreter->socket, EPOLLIN | EPOLLOUT | EPOLLET);
}

static struct buffer command_for(struct bytes request)
{
    AUTO_FREE char *bootstrap = xasprintf(BOOTSTRAP, interpreter_text().size);
    const char *const arguments[] = {"python3", "-u", "-c", bootstrap};
    struct buffer command = {0};

    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        message_put_string(&command, FIELD_ARGUMENT, arguments[i]);
    buffer_append(&command, request.data, request.size);
    return command;
}

struct interpreter *interpreter_start(struct guest *guest, struct bytes request, loop_fn *changed,
                                      void *context)
{
    static const struct run_listener listener = {on_done};
    struct interpreter *interpreter = xmalloc(sizeof(*interpreter));
    struct worker_request worker_request = WORKER_REQUEST_INIT(WORKER_EXEC);
    AUTO_BUFFER struct buffer command = command_for(request);

    *interpreter =
        (struct interpreter){guest, changed, context, .socket = {on_socket, interpreter, -1},
                             .pipes = {{.watch.fd = -1}, {.watch.fd = -1}}};
    if (open_streams(interpreter, worker_request.streams))
        interpreter->run = run_start(guest, &worker_request, &command, &listener, interpreter);
    else
        failure_set_capacity(&interpreter->ending, errno);
    worker_request_clear(&worker_request);
    return interpreter;
}

static void on_waiter_cancelled(void *context, uint64_t grace)
{
    struct interpreter *interpreter = context;

    (void)grace;
    stream_finish(TAKE(interpreter->waiter), (struct bytes){0});
}

void interpreter_free(struct interpreter *interpreter, struct stream *waiter)
{
    static const struct stream_handler handler = {.cancel = on_waiter_cancelled};

    if (!interpreter) {
        if (waiter)
            stream_finish(waiter, (struct bytes){0});
        return;
    }
    interpreter->changed = NULL;
    interpreter->waiter = waiter;
    if (!interpreter->run) {
        destroy(interpreter);
        return;
    }
    if (waiter)
        stream_attach(waiter, &handler, interpreter);
    interpreter_kill(interpreter);
}

struct bytes interpreter_ending(const struct interpreter *interpreter)
{
    return buffer_bytes(&interpreter->ending);
}

int interpreter_socket(const struct interpreter *interpreter)
{
    return interpreter->socket.fd;
}

void interpreter_interrupt(struct interpreter *interpreter)
{
    if (interpreter->run && run_worker_call(interpreter->run))
        worker_call_interrupt(run_worker_call(interpreter->run));
}

void interpreter_kill(struct interpreter *interpreter)
{
    if (interpreter->run)
        run_cancel(interpreter->run, 0);
}
