#include "daemon/guest/foreground/foreground.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/guest/background/process_table.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/io/input.h"
#include "daemon/guest/io/output.h"
#include "daemon/guest/operation/run.h"

struct plan {
    enum worker_request_kind kind;
    bool has_terminal;
    bool has_input;
    bool has_output;
    bool has_errors;
    bool is_watch;
    uint64_t output_limit;
};

struct foreground {
    struct guest *guest;
    struct stream *stream;
    bool is_command;
    bool is_watch;
    bool freezes;

    struct terminal *terminal; /* until the work is over, if it has one */
    struct input *input;
    struct output *output;
    struct output *errors;
    bool errors_first;
    struct run *run; /* NULL once the work is over, and `result` says how */
    struct leftover *leftover;

    bool cancelled;
    struct buffer result;
};

static bool has_run_command(const struct foreground *foreground)
{
    return foreground->is_command && !message_has(buffer_bytes(&foreground->result), FIELD_FAILURE);
}

static void finish(struct foreground *foreground)
{
    if (has_run_command(foreground)) {
        message_put_number(&foreground->result, FIELD_STDOUT_BYTES,
                           output_total(foreground->output));
        message_put_number(&foreground->result, FIELD_STDERR_BYTES,
                           foreground->errors ? output_total(foreground->errors) : 0);
    }
    if (foreground->leftover)
        process_table_adopt(foreground->guest, foreground->leftover,
                            (struct pipe_end[]){output_take_pipe(foreground->output),
                                                output_take_pipe(foreground->errors)},
                            &foreground->result);
    foreground->guest->watches -= foreground->is_watch;
    stream_finish_now(foreground->stream, buffer_bytes(&foreground->result));
    input_free(foreground->input);
    output_free(foreground->output);
    output_free(foreground->errors);
    buffer_clear(&foreground->result);
    free(foreground);
}

static void advance(void *context)
{
    struct foreground *foreground = context;
    struct output *first = foreground->errors_first ? foreground->errors : foreground->output;
    struct output *second = foreground->errors_first ? foreground->output : foreground->errors;
    bool first_sent = !first || output_pump(first);
    bool second_sent = !second || output_pump(second);

    /* They share one credit, which a flood on the first would always use up. */
    foreground->errors_first = !foreground->errors_first;
    if (!foreground->run && first_sent && second_sent)
        finish(foreground);
}

static void stop(struct foreground *foreground)
{
    if (foreground->input)
        input_close(foreground->input);
    if (foreground->output)
        output_end(foreground->output);
    if (foreground->errors)
        output_end(foreground->errors);
    terminal_free(TAKE(foreground->terminal));
    if (foreground->cancelled)
        stream_report(foreground->stream, FRAME_STOPPED);
    stream_wake(foreground->stream);
}

static void on_done(void *context, struct buffer *result)
{
    struct foreground *foreground = context;

    foreground->run = NULL;
    foreground->result = TAKE_LEAVING(*result, (struct buffer){0});
    stop(foreground);
}

static void on_left(void *context, struct leftover *leftover)
{
    struct foreground *foreground = context;

    foreground->leftover = leftover;
}

static void on_data(void *context, struct bytes data)
{
    struct foreground *foreground = context;

    if (foreground->input)
        input_write(foreground->input, data);
    else
        stream_credit(foreground->stream, data.size);
}

static void on_end(void *context)
{
    struct foreground *foreground = context;

    if (foreground->input)
        input_end(foreground->input);
}

static void on_cancel(void *context, uint64_t grace)
{
    struct foreground *foreground = context;
    bool first = !foreground->cancelled;

    foreground->cancelled = true;
    if (foreground->run)
        run_cancel(foreground->run, grace);
    else if (first)
        stream_report(foreground->stream, FRAME_STOPPED);
}

/* The sandbox's processes need not wait for the next daemon. */
static void on_lost(void *context)
{
    const struct foreground *foreground = context;

    if (foreground->freezes)
        on_cancel(context, 0);
}

static void on_resize(void *context, uint16_t rows, uint16_t columns)
{
    struct foreground *foreground = context;

    if (foreground->terminal)
        terminal_resize(foreground->terminal, rows, columns);
}

static struct output *open_output(struct foreground *foreground, enum frame_type type,
                                  uint64_t limit, int *far_end)
{
    struct output_options options = {type, limit, &foreground->guest->tail_budget,
                                     foreground->terminal};

    return output_new(foreground->guest->loop, foreground->stream, &options, far_end);
}

static bool open_pipes(struct foreground *foreground, const struct plan *plan, int *streams)
{
    if ((plan->has_input || foreground->terminal) &&
        !(foreground->input = input_new(foreground->guest->loop, foreground->stream,
                                        foreground->terminal, &streams[STDIN_FILENO])))
        return false;
    if (foreground->terminal && !plan->has_input)
        input_end(foreground->input);
    if (plan->has_output &&
        !(foreground->output = open_output(foreground, plan->is_watch ? FRAME_RECORDS : FRAME_DATA,
                                           plan->output_limit, &streams[STDOUT_FILENO])))
        return false;
    return !plan->has_errors ||
           (foreground->errors =
                open_output(foreground, FRAME_STDERR, plan->output_limit, &streams[STDERR_FILENO]));
}

/* False, with the failure as the operation's result, if they cannot be had. */
static bool open_streams(struct foreground *foreground, const struct plan *plan,
                         struct bytes request, struct worker_request *worker_request)
{
    if (plan->has_terminal &&
        !(foreground->terminal =
              terminal_new(foreground->guest->loop, request, worker_request, &foreground->result)))
        return false;
    if (open_pipes(foreground, plan, worker_request->streams))
        return true;
    failure_set_capacity(&foreground->result, errno);
    return false;
}

static struct plan plan_for(struct bytes request)
{
    switch (message_number(request, FIELD_OPERATION, 0)) {
    case OPERATION_EXEC:
        return (struct plan){
            .kind = WORKER_EXEC,
            .has_terminal = terminal_is_wanted(request),
            .has_input = message_has(request, FIELD_INPUT),
            .has_output = true,
            .has_errors = !message_has(request, FIELD_MERGE_STDERR) && !terminal_is_wanted(request),
            .output_limit = message_number(request, FIELD_MAX_OUTPUT, OUTPUT_UNLIMITED),
        };
    case OPERATION_READ_FILE:
        return (struct plan){WORKER_READ_FILE, .has_output = true,
                             .output_limit = OUTPUT_UNLIMITED};
    case OPERATION_WRITE_FILE:
        return (struct plan){WORKER_WRITE_FILE, .has_input = true};
    case OPERATION_READ_ARCHIVE:
        return (struct plan){WORKER_READ_ARCHIVE, .has_output = true,
                             .output_limit = OUTPUT_UNLIMITED};
    case OPERATION_WRITE_ARCHIVE:
        return (struct plan){WORKER_WRITE_ARCHIVE, .has_input = true};
    case OPERATION_SAVE_CHANGES:
        return (struct plan){WORKER_SAVE_CHANGES, .has_output = true,
                             .output_limit = OUTPUT_UNLIMITED};
    case OPERATION_APPLY_CHANGES:
        return (struct plan){WORKER_APPLY_CHANGES, .has_input = true};
    case OPERATION_LIST_DIR:
        return (struct plan){WORKER_FILE_OP, .has_output = true, .output_limit = OUTPUT_UNLIMITED};
    case OPERATION_WATCH:
        return (struct plan){WORKER_FILE_OP, .has_output = true, .is_watch = true,
                             .output_limit = OUTPUT_UNLIMITED};
    default:
        return (struct plan){WORKER_FILE_OP};
    }
}

void foreground_start(struct guest *guest, struct stream *stream, struct buffer *request)
{
    static const struct stream_handler handler = {advance,   on_data,   on_end,
                                                  on_cancel, on_resize, on_lost};
    static const struct run_listener listener = {on_done, on_left};
    struct plan plan = plan_for(buffer_bytes(request));

    if (plan.is_watch && guest->watches >= GUEST_MAX_WATCHES) {
        stream_fail(stream, FAILURE_CAPACITY,
                    "the sandbox already has %d watches; cancel one, or watch a folder above them",
                    GUEST_MAX_WATCHES);
        return;
    }
    guest->watches += plan.is_watch;

    struct foreground *foreground = xmalloc(sizeof(*foreground));
    struct worker_request worker_request = WORKER_REQUEST_INIT(plan.kind);

    *foreground =
        (struct foreground){guest, stream, .is_command = plan.kind == WORKER_EXEC,
                            .is_watch = plan.is_watch, .freezes = plan.kind == WORKER_SAVE_CHANGES};
    stream_attach(stream, &handler, foreground);
    if (open_streams(foreground, &plan, buffer_bytes(request), &worker_request)) {
        foreground->run = run_start(guest, &worker_request, request, &listener, foreground);
        return;
    }
    worker_request_clear(&worker_request);
    stop(foreground);
}
