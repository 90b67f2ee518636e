#include "daemon/methods/guest/sequence.h"

#include <event2/util.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/base/timer.h"
#include "daemon/container/failure.h"
#include "daemon/methods/guest/command.h"
#include "daemon/methods/guest/exchange.h"
#include "protocol/message.h"

/* A step, ready to be sent. */
struct order {
    STAILQ_ENTRY(order) link;
    struct buffer request;
    struct evbuffer *input; /* NULL if there is none, or all has been sent */
    uint64_t max_output;
    bool streams, may_fail, survives_interrupt, removes, undoes;
};

STAILQ_HEAD(orders, order);

struct sequence {
    LIST_ENTRY(sequence) link;
    struct call *call; /* NULL once it has ended */
    struct sandbox *sandbox;
    struct hold *hold;
    const struct sequence_kind *kind; /* NULL once the method has had its last callback */
    void *state;

    struct order *order; /* the one in flight */
    struct stream *stream;
    sequence_next *next;
    void *next_state;
    struct buffer kept[2];
    uint64_t received[2];
    struct timer *overdue, *closer;
    bool is_ending; /* its sandbox is */
    bool interrupted;
    enum call_interrupt why;

    struct orders undo, tidy;
    char *scratch;
    json_t *answer;
    struct error *error;
};

static void order_free(struct order *order)
{
    if (!order)
        return;
    buffer_clear(&order->request);
    if (order->input)
        evbuffer_free(order->input);
    free(order);
}

static struct error *order_new(const struct step *step, const struct sandbox *sandbox,
                               struct order **made)
{
    struct order *order = xmalloc(sizeof(*order));

    *order = (struct order){
        .max_output = step_max_output(step),
        .streams = step->streams,
        .may_fail = step->may_fail,
        .survives_interrupt = step->survives_interrupt,
        .removes = step->operation == OPERATION_REMOVE,
    };
    if (step_has_input(step))
        order->input = xcheck(evbuffer_new());
    if (order->input && step->input.size > 0)
        evbuffer_add(order->input, step->input.data, step->input.size);

    struct error *error = step_put(&order->request, step, sandbox);
    if (error)
        order_free(order);
    *made = error ? NULL : order;
    return error;
}

static struct order *orders_take(struct orders *orders)
{
    struct order *order = STAILQ_FIRST(orders);

    if (order)
        STAILQ_REMOVE_HEAD(orders, link);
    return order;
}

static void orders_clear(struct orders *orders)
{
    while (!STAILQ_EMPTY(orders))
        order_free(orders_take(orders));
}

/* The end. */

static void dismiss_method(struct sequence *sequence)
{
    const struct sequence_kind *kind = TAKE(sequence->kind);

    if (kind)
        kind->release(sequence->state);
}

static void sequence_free(struct sequence *sequence)
{
    LIST_REMOVE(sequence, link);
    dismiss_method(sequence);
    stream_free(sequence->stream);
    hold_drop(sequence->hold);
    order_free(sequence->order);
    orders_clear(&sequence->undo);
    orders_clear(&sequence->tidy);
    timer_free(sequence->overdue);
    timer_free(sequence->closer);
    buffer_clear(&sequence->kept[0]);
    buffer_clear(&sequence->kept[1]);
    json_decref(sequence->answer);
    error_free(sequence->error);
    free(sequence->scratch);
    free(sequence);
}

static void conclude(struct sequence *sequence)
{
    struct call *call = TAKE(sequence->call);

    if (call && sequence->error)
        call_fail(call, TAKE(sequence->error));
    else if (call)
        call_answer(call, TAKE(sequence->answer));
    sequence_free(sequence);
}

static void replace_error(struct sequence *sequence, struct error *error)
{
    error_free(sequence->error);
    sequence->error = error;
}

static bool is_closing(const struct sequence *sequence)
{
    return sequence->answer || sequence->error;
}

/* The closing steps must not race with a step that is still being killed, so they wait for it. */
static void start_closing(struct sequence *sequence)
{
    if (!sequence->stream) {
        timer_wake(sequence->closer);
        return;
    }
    stream_set_paused(sequence->stream, false);
    stream_cancel(sequence->stream);
}

void sequence_answer(struct sequence *sequence, json_t *result)
{
    sequence->answer = result;
    start_closing(sequence);
}

void sequence_fail(struct sequence *sequence, struct error *error)
{
    /* Earlier steps may have done something. */
    error->retryable = error->retryable && !sequence->next;
    replace_error(sequence, error);
    start_closing(sequence);
}

static void report_failed_undo(struct sequence *sequence, const char *cause)
{
    replace_error(sequence, error_new(ERROR_GIT_ERROR,
                                      "the call did not succeed, and what it had changed could "
                                      "not all be undone: %s",
                                      cause));
    error_with(sequence->error, "output", json_string(sequence->error->message));
}

static void check_undo(struct sequence *sequence, const struct order *order,
                       const struct outcome *outcome)
{
    if (outcome->succeeded || (order->removes && step_is_missing(outcome)))
        return;

    AUTO_FREE char *said =
        outcome->err.size > 0 ? xstrndup((const char *)outcome->err.data, outcome->err.size) : NULL;
    if (outcome->error)
        report_failed_undo(sequence, outcome->error->message);
    else
        report_failed_undo(sequence, said ? said : "a command failed or ran out of time");
}

/* One step. */

static void pump_input(void *context)
{
    struct sequence *sequence = context;
    struct order *order = sequence->order;

    if (!order->input)
        return;
    exchange_send(sequence->stream, order->input);
    if (evbuffer_get_length(order->input) > 0)
        return;
    evbuffer_free(TAKE(order->input));
    stream_end_input(sequence->stream);
}

static struct error *check_output(struct sequence *sequence, bool is_stderr)
{
    if (sequence->order->streams)
        return call_check_unread(sequence->call);
    if (sequence->received[is_stderr] > sequence->order->max_output)
        return error_new(ERROR_INTERNAL, "the sandbox's guest sent more output than it may");
    return call_keep_bytes(sequence->call, sequence->received[0] + sequence->received[1]);
}

static void on_data(void *context, bool is_stderr, struct bytes bytes)
{
    struct sequence *sequence = context;

    sequence->received[is_stderr] += bytes.size;
    if (is_closing(sequence)) {
        if (is_stderr && sequence->kept[1].size == 0)
            buffer_append(&sequence->kept[1], bytes.data, bytes.size);
        return;
    }

    struct error *error = check_output(sequence, is_stderr);
    if (error) {
        sequence_fail(sequence, error);
    } else if (sequence->order->streams) {
        call_emit(sequence->call, is_stderr ? CALL_STDERR : CALL_STDOUT, bytes);
        stream_set_paused(sequence->stream,
                          !sequence->is_ending && call_is_congested(sequence->call));
    } else {
        buffer_append(&sequence->kept[is_stderr], bytes.data, bytes.size);
    }
}

static bool has_succeeded(struct bytes result)
{
    return !message_has(result, FIELD_FAILURE) && !message_has(result, FIELD_ERRNO) &&
           !message_has(result, FIELD_SIGNAL) && !message_has(result, FIELD_KILLED) &&
           message_number(result, FIELD_EXIT_CODE, 0) == 0;
}

static void deliver(struct sequence *sequence, const struct order *order,
                    const struct outcome *outcome)
{
    const struct error *error = outcome->error;

    if ((error && error->kind == ERROR_CANCELLED) ||
        (sequence->interrupted && !order->survives_interrupt))
        sequence_fail(sequence, call_interrupt_error(sequence->call, sequence->why));
    else if (error && !(order->may_fail && error->kind == ERROR_FILE_ERROR))
        sequence_fail(sequence, error_copy(error));
    else
        sequence->next(sequence, sequence->next_state, outcome);
}

static void on_finished(void *context, struct bytes result)
{
    struct sequence *sequence = context;
    struct order *order = TAKE(sequence->order);
    struct stream *stream = TAKE(sequence->stream);
    AUTO_ERROR struct error *error = failure_from_result(result);
    AUTO_BUFFER struct buffer out = TAKE_LEAVING(sequence->kept[0], (struct buffer){0});
    AUTO_BUFFER struct buffer err = TAKE_LEAVING(sequence->kept[1], (struct buffer){0});
    uint64_t written = message_number(result, FIELD_STDOUT_BYTES, 0) & INT64_MAX;
    struct outcome outcome = {
        .error = error,
        .result = result,
        .out = buffer_bytes(&out),
        .err = buffer_bytes(&err),
        .out_written = written > sequence->received[0] ? written : sequence->received[0],
        .succeeded = has_succeeded(result),
        .interrupted = sequence->interrupted,
        .why = sequence->why,
    };

    timer_clear(sequence->overdue);
    if (order->undoes)
        check_undo(sequence, order, &outcome);
    if (is_closing(sequence))
        timer_wake(sequence->closer);
    else
        deliver(sequence, order, &outcome);
    order_free(order);
    stream_free(stream);
}

/* Takes `order`. False if the guest can take no more. */
static bool send_order(struct sequence *sequence, struct order *order)
{
    static const struct stream_handler handler = {on_data, pump_input, on_finished};
    struct channel *channel = container_channel(sandbox_container(sequence->sandbox));

    sequence->stream = stream_open(channel, buffer_bytes(&order->request), &handler, sequence);
    if (!sequence->stream) {
        order_free(order);
        return false;
    }
    sequence->order = order;
    sequence->received[0] = sequence->received[1] = 0;
    stream_set_grace(sequence->stream, sequence->is_ending ? 0 : COMMAND_DEFAULT_GRACE);
    if (sequence->interrupted || is_closing(sequence))
        timer_set(sequence->overdue, SEQUENCE_LATE_SECONDS);
    pump_input(sequence);
    return true;
}

void sequence_run_with(struct sequence *sequence, const struct step *step, sequence_next *next,
                       void *state)
{
    struct order *order;

    if (is_closing(sequence))
        return;

    struct error *error = order_new(step, sequence->sandbox, &order);
    if (error || !send_order(sequence, order)) {
        sequence_fail(sequence, error ? error : failure_of_streams());
        return;
    }
    sequence->next = next;
    sequence->next_state = state;
}

void sequence_run(struct sequence *sequence, const struct step *step, sequence_next *next)
{
    sequence_run_with(sequence, step, next, sequence->state);
}

static void on_overdue(void *context)
{
    struct sequence *sequence = context;

    stream_cancel(sequence->stream);
}

/* Closing steps. */

static void add_closing(struct sequence *sequence, struct orders *orders, const struct step *step)
{
    struct order *order;
    struct error *error = order_new(step, sequence->sandbox, &order);

    if (error) {
        sequence_fail(sequence, error);
        return;
    }
    order->undoes = orders == &sequence->undo;
    STAILQ_INSERT_TAIL(orders, order, link);
}

void sequence_add_undo(struct sequence *sequence, const struct step *step)
{
    add_closing(sequence, &sequence->undo, step);
}

void sequence_forget_undo(struct sequence *sequence)
{
    orders_clear(&sequence->undo);
}

const char *sequence_scratch(struct sequence *sequence, const char *user)
{
    uint64_t name;

    if (sequence->scratch)
        return sequence->scratch;
    evutil_secure_rng_get_bytes(&name, sizeof(name));
    sequence->scratch = xasprintf("/tmp/.sandboxd-%016" PRIx64, name);
    add_closing(
        sequence, &sequence->tidy,
        &(struct step){.operation = OPERATION_REMOVE, .path = sequence->scratch, .user = user});
    return sequence->scratch;
}

static void close_further(void *context)
{
    struct sequence *sequence = context;
    bool undoes = !STAILQ_EMPTY(&sequence->undo);
    struct order *order = orders_take(undoes ? &sequence->undo : &sequence->tidy);

    dismiss_method(sequence);
    if (order && send_order(sequence, order))
        return;
    if (undoes)
        report_failed_undo(sequence, "the sandbox has too many calls in flight");
    conclude(sequence);
}

/* The call and the sandbox. */

static void on_interrupt(void *state, enum call_interrupt why)
{
    struct sequence *sequence = state;

    if (sequence->interrupted || is_closing(sequence))
        return;
    sequence->interrupted = true;
    sequence->why = why;
    if (sequence->stream && stream_cancel(sequence->stream))
        return;

    struct error *error = call_interrupt_error(sequence->call, why);
    error->retryable = why == CALL_DEADLINE;
    sequence_fail(sequence, error);
}

static void on_drained(void *state)
{
    struct sequence *sequence = state;

    if (sequence->stream)
        stream_set_paused(sequence->stream, false);
}

static void on_release(void *state)
{
    struct sequence *sequence = state;
    struct call *call = TAKE(sequence->call);

    if (!call)
        return;
    dismiss_method(sequence);
    if (!is_closing(sequence))
        sequence_fail(sequence, call_interrupt_error(call, CALL_CANCELLED));
}

static void on_ready(void *context, struct sandbox *sandbox)
{
    struct sequence *sequence = context;

    sequence->sandbox = sandbox;
    if (!is_closing(sequence))
        sequence->kind->begin(sequence, sequence->state);
}

static void on_failed(void *context, const struct error *error)
{
    replace_error(context, error_copy(error));
    conclude(context);
}

static void on_ending(void *context)
{
    struct sequence *sequence = context;

    sequence->is_ending = true;
    if (!sequence->stream || is_closing(sequence))
        return;
    stream_set_paused(sequence->stream, false);
    stream_set_grace(sequence->stream, 0);
    if (sequence->interrupted)
        stream_cancel(sequence->stream);
    else
        on_interrupt(sequence, CALL_CANCELLED);
}

struct call_status sequence_start(struct call *call, struct service *service,
                                  const struct sequence_kind *kind, void *state)
{
    static const struct hold_handler hold_handler = {on_ready, on_failed, on_ending};
    static const struct call_handler call_handler = {on_interrupt, NULL, on_drained, on_release};
    struct sandbox *sandbox;

    struct error *error = service_find_sandbox(service, call, &sandbox);
    if (error) {
        kind->release(state);
        return call_fail(call, error);
    }

    struct sequence *sequence = xmalloc(sizeof(*sequence));
    *sequence =
        (struct sequence){.call = call, .kind = kind, .state = state, .why = CALL_CANCELLED};
    STAILQ_INIT(&sequence->undo);
    STAILQ_INIT(&sequence->tidy);
    LIST_INSERT_HEAD(&service->sequences, sequence, link);
    sequence->overdue = timer_new(service->base, on_overdue, sequence);
    sequence->closer = timer_new(service->base, close_further, sequence);
    sequence->hold = sandbox_hold(sandbox, HOLD_USE, &hold_handler, sequence);
    return call_defer(call, &call_handler, sequence);
}

void sequence_close_all(struct service *service)
{
    struct sequence *next;

    for (struct sequence *sequence = LIST_FIRST(&service->sequences); sequence; sequence = next) {
        next = LIST_NEXT(sequence, link);
        sequence_free(sequence);
    }
}

struct call *sequence_call(const struct sequence *sequence)
{
    return sequence->call;
}

struct sandbox *sequence_sandbox(const struct sequence *sequence)
{
    return sequence->sandbox;
}
