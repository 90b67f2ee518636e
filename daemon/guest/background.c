#include "daemon/guest/background.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/backlog.h"
#include "daemon/guest/failure.h"
#include "daemon/guest/run.h"

#define MAX_BACKGROUND 256

struct background {
    struct guest *guest;
    struct list link;
    char *name;
    struct stream *spawner; /* until it has its answer */
    struct backlog *output;
    struct backlog *errors;
    struct run *run;      /* NULL once it has ended */
    struct buffer result; /* as that of an exec */
};

static void free_background(struct background *process)
{
    list_remove(&process->link);
    process->guest->background_count--;
    backlog_free(process->output);
    backlog_free(process->errors);
    buffer_clear(&process->result);
    free(process->name);
    free(process);
}

static struct background *find(struct guest *guest, const char *name)
{
    LIST_FOREACH(process, &guest->background, struct background, link)
        if (strcmp(process->name, name) == 0)
            return process;
    return NULL;
}

static void answer(struct background *process, struct bytes result)
{
    if (process->spawner)
        stream_finish(TAKE(process->spawner), result);
}

static void on_started(void *context)
{
    answer(context, (struct bytes){0});
}

static void on_done(void *context, struct buffer *result)
{
    struct background *process = context;
    struct bytes outcome = buffer_bytes(result);
    bool refused = message_has(outcome, FIELD_FAILURE);

    process->run = NULL;
    answer(process, refused || message_has(outcome, FIELD_ERRNO) ? outcome : (struct bytes){0});
    if (refused) {
        free_background(process);
        return;
    }
    process->result = TAKE_LEAVING(*result, (struct buffer){0});
    backlog_end(process->output);
    backlog_end(process->errors);
}

static void on_cancel(void *context, uint64_t grace)
{
    AUTO_BUFFER struct buffer failure = {0};

    (void)grace;
    failure_set_cancelled(&failure);
    answer(context, buffer_bytes(&failure));
}

static bool open_pipes(struct background *process, struct bytes request, int *streams)
{
    struct loop *loop = process->guest->loop;
    size_t *budget = &process->guest->tail_budget;

    return (process->output = backlog_new(loop, budget, &streams[STDOUT_FILENO])) &&
           (message_has(request, FIELD_MERGE_STDERR) ||
            (process->errors = backlog_new(loop, budget, &streams[STDERR_FILENO])));
}

static void start(struct guest *guest, struct stream *stream, struct buffer *request,
                  const char *name)
{
    static const struct stream_handler handler = {.cancel = on_cancel};
    static const struct run_listener listener = {on_done, on_started};
    struct background *process = xmalloc(sizeof(*process));
    struct order order = ORDER_INIT(ORDER_EXEC);
    AUTO_BUFFER struct buffer failure = {0};

    *process = (struct background){guest, .name = xstrdup(name), .spawner = stream};
    list_append(&guest->background, &process->link);
    guest->background_count++;
    stream_attach(stream, &handler, process);
    if (open_pipes(process, buffer_bytes(request), order.streams)) {
        process->run = run_start(guest, &order, request, &listener, process);
        return;
    }
    failure_set_capacity(&failure, errno);
    order_clear(&order);
    on_done(process, &failure);
}

void background_spawn(struct guest *guest, struct stream *stream, struct buffer *request)
{
    const char *name = message_string(buffer_bytes(request), FIELD_PROCESS);
    AUTO_BUFFER struct buffer result = {0};

    if (!name) {
        failure_set(&result, FAILURE_INTERNAL, "a background process was asked for with no name");
    } else if (message_has(buffer_bytes(request), FIELD_INPUT)) {
        failure_set(&result, FAILURE_UNSUPPORTED,
                    "this sandbox cannot give input to a background process; use a file");
    } else if (!find(guest, name)) {
        if (guest->background_count < MAX_BACKGROUND) {
            start(guest, stream, request, name);
            return;
        }
        failure_set(&result, FAILURE_CAPACITY,
                    "the sandbox already has %d background processes; create a new one",
                    MAX_BACKGROUND);
    }
    stream_finish(stream, buffer_bytes(&result));
}
