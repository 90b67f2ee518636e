#include "daemon/guest/operation/foreground.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/guest/base/failure.h"
#include "daemon/guest/io/input.h"
#include "daemon/guest/io/output.h"
#include "daemon/guest/operation/run.h"

struct plan {
    enum order_kind kind;
    bool has_terminal;
    bool has_input;
    bool has_output;
    bool has_errors;
    uint64_t output_limit;
};

struct job {
    struct guest *guest;
    struct stream *stream;
    bool is_command;

    struct terminal *terminal; /* until the work is over, if it has one */
    struct input *input;
    struct output *output;
    struct output *errors;
    bool errors_first;
    struct run *run; /* NULL once the work is over, and `result` says how */

    bool cancelled;
    struct buffer result;
};

static bool has_run_command(const struct job *job)
{
    return job->is_command && !message_has(buffer_bytes(&job->result), FIELD_FAILURE);
}

static void finish(struct job *job)
{
    if (has_run_command(job)) {
        message_put_number(&job->result, FIELD_STDOUT_BYTES, output_total(job->output));
        message_put_number(&job->result, FIELD_STDERR_BYTES,
                           job->errors ? output_total(job->errors) : 0);
    }
    stream_finish(job->stream, buffer_bytes(&job->result));
    input_free(job->input);
    output_free(job->output);
    output_free(job->errors);
    buffer_clear(&job->result);
    free(job);
}

static void advance(void *context)
{
    struct job *job = context;
    struct output *first = job->errors_first ? job->errors : job->output;
    struct output *second = job->errors_first ? job->output : job->errors;
    bool first_sent = !first || output_pump(first);
    bool second_sent = !second || output_pump(second);

    /* They share one credit, which a flood on the first would always use up. */
    job->errors_first = !job->errors_first;
    if (!job->run && first_sent && second_sent)
        finish(job);
}

static void stop(struct job *job)
{
    if (job->input)
        input_close(job->input);
    if (job->output)
        output_end(job->output);
    if (job->errors)
        output_end(job->errors);
    terminal_free(TAKE(job->terminal));
    if (job->cancelled)
        stream_report_stopped(job->stream);
    stream_wake(job->stream);
}

static void on_done(void *context, struct buffer *result)
{
    struct job *job = context;

    job->run = NULL;
    job->result = TAKE_LEAVING(*result, (struct buffer){0});
    stop(job);
}

static void on_data(void *context, struct bytes data)
{
    struct job *job = context;

    if (job->input)
        input_write(job->input, data);
    else
        stream_credit(job->stream, data.size);
}

static void on_end(void *context)
{
    struct job *job = context;

    if (job->input)
        input_end(job->input);
}

static void on_cancel(void *context, uint64_t grace)
{
    struct job *job = context;
    bool first = !job->cancelled;

    job->cancelled = true;
    if (job->run)
        run_cancel(job->run, grace);
    else if (first)
        stream_report_stopped(job->stream);
}

static void on_resize(void *context, uint16_t rows, uint16_t columns)
{
    struct job *job = context;

    if (job->terminal)
        terminal_resize(job->terminal, rows, columns);
}

static struct output *open_output(struct job *job, enum frame_type type, uint64_t limit,
                                  int *far_end)
{
    struct output_options options = {type, limit, &job->guest->tail_budget, job->terminal};

    return output_new(job->guest->loop, job->stream, &options, far_end);
}

static bool open_pipes(struct job *job, const struct plan *plan, int *streams)
{
    if ((plan->has_input || job->terminal) &&
        !(job->input =
              input_new(job->guest->loop, job->stream, job->terminal, &streams[STDIN_FILENO])))
        return false;
    if (job->terminal && !plan->has_input)
        input_end(job->input);
    if (plan->has_output &&
        !(job->output = open_output(job, FRAME_DATA, plan->output_limit, &streams[STDOUT_FILENO])))
        return false;
    return !plan->has_errors || (job->errors = open_output(job, FRAME_STDERR, plan->output_limit,
                                                           &streams[STDERR_FILENO]));
}

/* False, with the failure as the job's result, if they cannot be had. */
static bool open_streams(struct job *job, const struct plan *plan, struct bytes request,
                         struct order *order)
{
    if (plan->has_terminal &&
        !(job->terminal = terminal_new(job->guest->loop, request, order, &job->result)))
        return false;
    if (open_pipes(job, plan, order->streams))
        return true;
    failure_set_capacity(&job->result, errno);
    return false;
}

static void start(struct guest *guest, struct stream *stream, struct buffer *request,
                  const struct plan *plan)
{
    static const struct stream_handler handler = {advance, on_data, on_end, on_cancel, on_resize};
    static const struct run_listener listener = {on_done};
    struct job *job = xmalloc(sizeof(*job));
    struct order order = ORDER_INIT(plan->kind);

    *job = (struct job){guest, stream, .is_command = plan->kind == ORDER_EXEC};
    stream_attach(stream, &handler, job);
    if (open_streams(job, plan, buffer_bytes(request), &order)) {
        job->run = run_start(guest, &order, request, &listener, job);
        return;
    }
    order_clear(&order);
    stop(job);
}

void job_start_exec(struct guest *guest, struct stream *stream, struct buffer *request)
{
    struct bytes fields = buffer_bytes(request);
    struct plan plan = {
        .kind = ORDER_EXEC,
        .has_terminal = terminal_is_wanted(fields),
        .has_input = message_has(fields, FIELD_INPUT),
        .has_output = true,
        .has_errors = !message_has(fields, FIELD_MERGE_STDERR) && !terminal_is_wanted(fields),
        .output_limit = message_number(fields, FIELD_MAX_OUTPUT, OUTPUT_UNLIMITED),
    };

    start(guest, stream, request, &plan);
}

void job_start_read_file(struct guest *guest, struct stream *stream, struct buffer *request)
{
    struct plan plan = {ORDER_READ_FILE, .has_output = true, .output_limit = OUTPUT_UNLIMITED};

    start(guest, stream, request, &plan);
}

void job_start_write_file(struct guest *guest, struct stream *stream, struct buffer *request)
{
    struct plan plan = {ORDER_WRITE_FILE, .has_input = true};

    start(guest, stream, request, &plan);
}

void job_start_tree(struct guest *guest, struct stream *stream, struct buffer *request)
{
    uint64_t operation = message_number(buffer_bytes(request), FIELD_OPERATION, 0);
    struct plan plan = {ORDER_TREE, .has_output = operation == OPERATION_LIST_DIR,
                        .output_limit = OUTPUT_UNLIMITED};

    start(guest, stream, request, &plan);
}
