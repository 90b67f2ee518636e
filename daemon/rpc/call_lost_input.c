/*
 * Keeps a failed `input` from leaving a hole in its stream, which those sent behind it would close
 * over. A call that was being fed is cancelled. A process goes on, but takes no more input from
 * this connection.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/rpc/call_private.h"
#include "daemon/rpc/message/bounds.h"

/* Past this many, the connection can feed no process at all. */
#define MAX_BROKEN_PROCESSES 256

/* From the tokens, since the parameters may be what is wrong. */
static const struct token *find_name(const struct token *params, const char *param)
{
    if (!params || params->type != TOKEN_OBJECT)
        return NULL;
    TOKEN_FOREACH_KEY(key, params)
        if (token_is(key, param) && key[1].text.size <= BOUND_ID_SIZE &&
            (key[1].type == TOKEN_STRING || key[1].type == TOKEN_NUMBER))
            return key + 1;
    return NULL;
}

static char *process_key(const struct token *task, const struct token *process)
{
    AUTO_FREE char *task_key = request_id_key(task);
    AUTO_FREE char *name_key = request_id_key(process);

    return xasprintf("%zu %s%s", strlen(task_key), task_key, name_key);
}

static bool is_broken(const struct call_list *list, const char *process)
{
    return list->has_lost_line || json_object_get(list->broken_processes, process) ||
           json_object_size(list->broken_processes) >= MAX_BROKEN_PROCESSES;
}

static void break_process(struct call_list *list, const char *process)
{
    if (!list->broken_processes)
        list->broken_processes = xcheck(json_object());
    if (json_object_size(list->broken_processes) < MAX_BROKEN_PROCESSES)
        json_object_set_new_nocheck(list->broken_processes, process, json_true());
}

static void break_call(struct call *target)
{
    call_input_close(target, CALL_INPUT_BROKEN);
    call_cancel(target);
}

struct error *call_lost_input_check(struct call *call, const struct token *params)
{
    if (!call_input_is_feed(call->method)) {
        call->list->has_lost_line = false;
        return NULL;
    }

    const struct token *request = find_name(params, "request");
    const struct token *task = find_name(params, "task_id");
    const struct token *process = find_name(params, "process");

    call->input.request_key = request ? request_id_key(request) : NULL;
    if (!task || !process)
        return NULL;
    call->input.process_key = process_key(task, process);
    if (!is_broken(call->list, call->input.process_key))
        return NULL;
    return error_param(ERROR_INVALID_PARAMS, "process",
                       "earlier input on this connection was lost, so this would leave a hole in "
                       "what the process reads; to go on all the same, use a new connection");
}

static struct call *last_feed_behind(const struct call *call)
{
    for (struct call *other = TAILQ_LAST(&call->list->calls, call_queue); other != call;
         other = TAILQ_PREV(other, call_queue, link))
        if (other->input.process_key && !other->is_interrupted &&
            strcmp(other->input.process_key, call->input.process_key) == 0)
            return other;
    return NULL;
}

/* The last first, or the guest would pass it on when the one before it goes. */
static void cancel_feeds_behind(const struct call *call)
{
    for (struct call *other; (other = last_feed_behind(call));) {
        break_process(call->list, call->input.process_key);
        call_cancel(other);
    }
}

void call_lost_input_interrupt(struct call *call)
{
    if (!call->input.process_key)
        return;
    /* A client with nothing behind it has waited for the answer, and may choose to go on. */
    if (call->list->is_stalled)
        break_process(call->list, call->input.process_key);
    cancel_feeds_behind(call);
}

static bool finds_no_process(const struct error *error)
{
    return error->kind == ERROR_NOT_FOUND || error->kind == ERROR_TASK_NOT_FOUND ||
           error->kind == ERROR_SANDBOX_LOST;
}

void call_lost_input_fail(struct call *call, struct error *error)
{
    const struct call_input *input = &call->input;
    struct call *target;

    /* With a target, its bytes are queued there, and stay. */
    if (!call_input_is_feed(call->method) || input->target || call->is_interrupted)
        return;
    error->retryable = false;
    if (!input->request_key && !input->process_key)
        call_list_lose_line(call->list);
    if (input->process_key && !finds_no_process(error)) {
        break_process(call->list, input->process_key);
        cancel_feeds_behind(call);
    }
    TAILQ_FOREACH(target, &call->list->open, input.open_link) {
        if (input->request_key && target->id && strcmp(target->id_key, input->request_key) == 0) {
            break_call(target);
            return;
        }
    }
}

void call_list_lose_line(struct call_list *list)
{
    list->has_lost_line = true;
    while (!TAILQ_EMPTY(&list->open))
        break_call(TAILQ_FIRST(&list->open));
}
