#include "daemon/guest/job.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/guest/failure.h"
#include "daemon/guest/input.h"
#include "daemon/guest/output.h"
#include "daemon/guest/task.h"

struct plan {
    enum order_kind kind;
    bool has_input;
    bool has_output;
    bool has_errors;
    uint64_t output_limit;
};

struct job {
    struct guest *guest;
    struct stream *stream;
    bool is_command;

    /* Until the task starts. */
    struct buffer request;
    struct account_request account;
    struct order order;

    struct input *input;
    struct output *output;
    struct output *errors;
    bool errors_first;
    struct task *task;
    uint64_t started;
    struct cgroup_hits hits;

    bool cancelled;
    bool stopped; /* the work is over, and `result` says how */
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
    buffer_clear(&job->request);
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
    if (job->stopped && first_sent && second_sent)
        finish(job);
}

static void stop(struct job *job)
{
    job->stopped = true;
    order_clear(&job->order);
    if (job->input)
        input_close(job->input);
    if (job->output)
        output_end(job->output);
    if (job->errors)
        output_end(job->errors);
    if (job->cancelled)
        stream_report_stopped(job->stream);
    stream_wake(job->stream);
}

static void on_task_done(void *context, struct buffer *result)
{
    struct job *job = context;

    job->task = NULL;
    job->result = TAKE_LEAVING(*result, (struct buffer){0});
    if (has_run_command(job)) {
        message_put_number(&job->result, FIELD_ELAPSED, loop_now() - job->started);
        message_put_number(&job->result, FIELD_LIMITS,
                           cgroup_limits_hit_since(job->guest->cgroup, job->hits));
    }
    stop(job);
}

static void start_task(struct job *job, const struct account *account)
{
    struct guest *guest = job->guest;
    struct buffer *message = &job->order.message;

    account_put(account, message);
    if (job->is_command) {
        /* The request's own variables come last, and so win. */
        account_put_variables(account, message);
        buffer_append(message, guest->variables.data, guest->variables.size);
        job->hits = cgroup_hits(guest->cgroup);
        job->started = loop_now();
    }
    buffer_append(message, job->request.data, job->request.size);
    buffer_clear(&job->request);
    job->task = task_start(guest->loop, guest->crew, &job->order, on_task_done, job);
}

static void on_account(void *context, const struct account *account, struct bytes failure)
{
    struct job *job = context;

    if (account) {
        start_task(job, account);
        return;
    }
    buffer_append(&job->result, failure.data, failure.size);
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
    if (job->task) {
        task_cancel(job->task, grace);
    } else if (!job->stopped) {
        account_withdraw(&job->account);
        failure_set_cancelled(&job->result);
        stop(job);
    } else if (first) {
        stream_report_stopped(job->stream);
    }
}

static struct output *open_output(struct job *job, enum frame_type type, uint64_t limit, int slot)
{
    struct output_options options = {type, limit, &job->guest->tail_budget};

    return output_new(job->guest->loop, job->stream, &options, &job->order.streams[slot]);
}

static bool open_pipes(struct job *job, const struct plan *plan)
{
    if (plan->has_input &&
        !(job->input = input_new(job->guest->loop, job->stream, &job->order.streams[STDIN_FILENO])))
        return false;
    if (plan->has_output &&
        !(job->output = open_output(job, FRAME_DATA, plan->output_limit, STDOUT_FILENO)))
        return false;
    return !plan->has_errors ||
           (job->errors = open_output(job, FRAME_STDERR, plan->output_limit, STDERR_FILENO));
}

static void start(struct guest *guest, struct stream *stream, struct buffer *request,
                  const struct plan *plan)
{
    static const struct stream_handler handler = {advance, on_data, on_end, on_cancel};
    struct job *job = xmalloc(sizeof(*job));
    bool is_command = plan->kind == ORDER_EXEC;

    *job = (struct job){
        .guest = guest,
        .stream = stream,
        .is_command = is_command,
        .request = TAKE_LEAVING(*request, (struct buffer){0}),
        .account = {on_account, job, .needs_variables = is_command},
        .order = ORDER_INIT(plan->kind),
    };
    stream_attach(stream, &handler, job);
    if (!open_pipes(job, plan)) {
        failure_set_capacity(&job->result, errno);
        stop(job);
        return;
    }

    const char *user = message_string(buffer_bytes(&job->request), FIELD_USER);
    const struct account *account = accounts_find(guest->accounts, user, &job->account);
    if (account)
        start_task(job, account);
}

void job_start_exec(struct guest *guest, struct stream *stream, struct buffer *request)
{
    struct bytes fields = buffer_bytes(request);
    struct plan plan = {
        .kind = ORDER_EXEC,
        .has_input = message_has(fields, FIELD_INPUT),
        .has_output = true,
        .has_errors = !message_has(fields, FIELD_MERGE_STDERR),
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
