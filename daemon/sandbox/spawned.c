#include "daemon/sandbox/spawned.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/container/failure.h"
#include "daemon/sandbox/command_result.h"
#include "daemon/sandbox/sandbox_private.h"
#include "protocol/message.h"

/* An honest guest lists no more. */
#define MAX_LISTED 256
#define MAX_NAME 64

struct spawned_process {
    struct sandbox *sandbox;
    char *name;
    struct command_record record;
    struct stream *following;
    LIST_ENTRY(spawned_process) link;
};

static void forget(struct spawned_process *process)
{
    LIST_REMOVE(process, link);
    stream_free(process->following);
    command_record_clear(&process->record);
    free(process->name);
    free(process);
}

static void on_ended(void *context, struct bytes result)
{
    struct spawned_process *process = context;
    AUTO_ERROR struct error *error = failure_from_result(result);
    json_auto_t *ending = command_ending(result, CALL_DEADLINE);

    json_object_set_new(ending, "limits_hit", command_limits_hit(result));
    if (message_has(result, FIELD_ELAPSED))
        json_object_set_new(ending, "elapsed",
                            json_real((double)message_number(result, FIELD_ELAPSED, 0) / 1e6));
    if (error)
        command_record_fail(&process->record, process->sandbox, error->kind);
    else
        command_record_end(&process->record, process->sandbox, ending);
    forget(process);
}

/* A guest of version 1 sends the output all the same. */
static void discard(void *context, bool is_stderr, struct bytes bytes)
{
    (void)context;
    (void)is_stderr;
    (void)bytes;
}

/* Does nothing if `*stream` still waits for its answer. Takes what `request` holds. */
static void ask(const struct sandbox *sandbox, struct stream **stream, struct buffer *request,
                const struct stream_handler *handler, void *context)
{
    message_put_number(request, FIELD_BRIEF, 1);
    if (!stream_is_open(*stream) && container_state(sandbox->container) == CONTAINER_READY) {
        stream_free(*stream);
        *stream = stream_open(container_channel(sandbox->container), buffer_bytes(request), handler,
                              context);
    }
    buffer_clear(request);
}

static void follow(struct spawned_process *process)
{
    static const struct stream_handler handler = {discard, .finished = on_ended};
    struct buffer request = {0};

    message_put_number(&request, FIELD_OPERATION, OPERATION_FOLLOW);
    message_put_string(&request, FIELD_PROCESS, process->name);
    message_put_number(&request, FIELD_WAIT, 1);
    ask(process->sandbox, &process->following, &request, &handler, process);
}

void spawned_watch(struct sandbox *sandbox, const char *name, struct command_record *record)
{
    struct spawned_process *process = xmalloc(sizeof(*process));

    *process = (struct spawned_process){sandbox, xstrndup(name, MAX_NAME), *record};
    *record = (struct command_record){0};
    LIST_INSERT_HEAD(&sandbox->activity.spawned.processes, process, link);
    follow(process);
}

/* Notes. */

void spawned_put_note(struct buffer *request, const struct command_record *record)
{
    AUTO_BUFFER struct buffer note = {0};
    AUTO_FREE char *text =
        record->text.size > 0 ? xstrndup((char *)record->text.data, record->text.size) : NULL;

    message_put_string(&note, FIELD_COMMAND, text);
    message_put_string(&note, FIELD_USER, record->user);
    message_put_number(&note, FIELD_MODIFIED, (uint64_t)(record->started_at * 1e6));
    message_put_bytes(request, FIELD_NOTE, buffer_bytes(&note));
}

static void watch_noted(struct sandbox *sandbox, struct bytes entry)
{
    const char *name = message_string(entry, FIELD_PROCESS);
    struct bytes note;

    if (!name || !message_next_bytes(&entry, FIELD_NOTE, &note))
        return;

    const char *text = message_string(note, FIELD_COMMAND);
    struct command_record record =
        command_record_start(text ? text : "", message_string(note, FIELD_USER));

    record.started_at = (double)message_number(note, FIELD_MODIFIED, 0) / 1e6;
    spawned_watch(sandbox, name, &record);
}

/* The guest was asked before this daemon could spawn any, so none of them is known yet. */
static void on_listed(void *context, struct bytes result)
{
    struct sandbox *sandbox = context;
    struct bytes entry;

    stream_free(TAKE(sandbox->activity.spawned.listing));
    sandbox->activity.spawned.has_unknown = false;
    for (int i = 0; i < MAX_LISTED && message_next_bytes(&result, FIELD_ENTRY, &entry); i++)
        watch_noted(sandbox, entry);
}

void spawned_attach(struct sandbox *sandbox)
{
    static const struct stream_handler handler = {.finished = on_listed};
    struct spawned *spawned = &sandbox->activity.spawned;
    struct spawned_process *process;
    struct buffer request = {0};

    LIST_FOREACH(process, &spawned->processes, link)
        follow(process);
    if (!spawned->has_unknown)
        return;
    message_put_number(&request, FIELD_OPERATION, OPERATION_LIST_PROCESSES);
    ask(sandbox, &spawned->listing, &request, &handler, sandbox);
}

void spawned_end_all(struct sandbox *sandbox, enum error_kind why)
{
    struct spawned_process *process;

    LIST_FOREACH(process, &sandbox->activity.spawned.processes, link)
        command_record_fail(&process->record, sandbox, why);
    spawned_clear(&sandbox->activity.spawned);
}

void spawned_clear(struct spawned *spawned)
{
    for (struct spawned_process *each = LIST_FIRST(&spawned->processes), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        forget(each);
    }
    stream_free(TAKE(spawned->listing));
}
