#include "daemon/sandbox/guest_setup.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/timer.h"
#include "daemon/container/failure.h"
#include "daemon/sandbox/env.h"
#include "daemon/tunnel/proxy.h"
#include "protocol/message.h"

/* After this, a request is cancelled and made again. A guest that is stuck fails to confirm that.
 */
#define PATIENCE_SECONDS 5.0

#define ENTRYPOINT_PROCESS "entrypoint"

struct briefing {
    const struct container *container;
    const struct settings *settings;
    const char *env_file;
    enum operation operation;
    uint16_t proxy_port; /* 0 unless the guest listens */
    char *warning;
    struct stream *stream;
    struct timer *patience;
    briefing_done_fn *done;
    void *context;
};

static void ask(void *context);

/* Takes `problem`, which is why the image's command does not run, or NULL. */
static void finish(struct briefing *briefing, struct error *problem)
{
    AUTO_FREE char *warning =
        problem ? xasprintf("the image's own command is not running: %s", problem->message) : NULL;

    error_free(problem);
    timer_clear(briefing->patience);
    briefing->done(briefing->context, briefing->settings, warning ? warning : briefing->warning);
}

static enum operation operation_after_recall(const struct settings *settings)
{
    return json_array_size(settings->allow_hosts) > 0 ? OPERATION_LISTEN : OPERATION_SET_ENV;
}

static void note_listener(struct briefing *briefing, struct bytes result)
{
    AUTO_ERROR struct error *error = failure_from_result(result);

    if (error)
        briefing->warning = xasprintf("no host of allow_hosts can be reached: %s", error->message);
    else
        briefing->proxy_port = (uint16_t)message_number(result, FIELD_PORT, 0);
}

static struct error *check_spawned(struct bytes result)
{
    if (message_has(result, FIELD_FAILURE) || !message_has(result, FIELD_ERRNO))
        return failure_from_result(result);
    return error_new(ERROR_FILE_ERROR, "%s", strerror((int)message_number(result, FIELD_ERRNO, 0)));
}

static void on_result(void *context, struct bytes result)
{
    struct briefing *briefing = context;

    if (briefing->operation == OPERATION_SPAWN) {
        finish(briefing, check_spawned(result));
    } else if (briefing->operation == OPERATION_LISTEN) {
        note_listener(briefing, result);
        briefing->operation = OPERATION_SET_ENV;
        ask(briefing);
    } else if (message_has(result, FIELD_FAILURE)) {
        return; /* it is asked again when patience runs out */
    } else if (briefing->operation == OPERATION_GET_ENV) {
        json_auto_t *recalled = env_from_result(result);

        env_fill(&briefing->settings, recalled);
        briefing->operation = operation_after_recall(briefing->settings);
        ask(briefing);
    } else if (briefing->settings->run_entrypoint) {
        briefing->operation = OPERATION_SPAWN;
        ask(briefing);
    } else {
        finish(briefing, NULL);
    }
}

static struct error *put_entrypoint(struct buffer *request, const struct briefing *briefing)
{
    const struct container_info *info = container_info(briefing->container);

    if (json_array_size(info->command) == 0)
        return error_new(ERROR_UNSUPPORTED, "the image has neither an entrypoint nor a command");
    message_put_string(request, FIELD_PROCESS, ENTRYPOINT_PROCESS);
    message_put_string(request, FIELD_CWD, info->command_dir);
    for (size_t i = 0; i < json_array_size(info->command); i++)
        message_put_string(request, FIELD_ARGUMENT,
                           json_string_value(json_array_get(info->command, i)));
    return env_put_forwarded(request, briefing->settings, briefing->env_file);
}

static void ask(void *context)
{
    static const struct stream_handler handler = {.finished = on_result};
    struct briefing *briefing = context;
    struct channel *channel = container_channel(briefing->container);
    AUTO_BUFFER struct buffer request = {0};
    struct error *error = NULL;

    stream_free(TAKE(briefing->stream));
    message_put_number(&request, FIELD_OPERATION, briefing->operation);
    if (briefing->operation == OPERATION_LISTEN)
        message_put_number(&request, FIELD_PORT, PROXY_PORT);
    if (briefing->operation == OPERATION_SET_ENV && briefing->proxy_port)
        env_put_proxy(&request, briefing->settings, briefing->proxy_port);
    if (briefing->operation == OPERATION_SET_ENV)
        env_put(&request, briefing->settings->env);
    if (briefing->operation == OPERATION_SPAWN && (error = put_entrypoint(&request, briefing))) {
        finish(briefing, error);
        return;
    }
    if (channel)
        briefing->stream = stream_open(channel, buffer_bytes(&request), &handler, briefing);
    timer_set(briefing->patience, PATIENCE_SECONDS);
}

struct briefing *briefing_start(struct event_base *base, const struct container *container,
                                const struct settings *settings, const char *env_file,
                                briefing_done_fn *done, void *context)
{
    AUTO_FREE char *unknown = env_unknown_names(settings);
    struct briefing *briefing = xmalloc(sizeof(*briefing));

    *briefing = (struct briefing){
        .container = container,
        .settings = settings_ref(settings),
        .env_file = env_file,
        .operation = unknown ? OPERATION_GET_ENV : operation_after_recall(settings),
        .patience = timer_new(base, ask, briefing),
        .done = done,
        .context = context,
    };
    ask(briefing);
    return briefing;
}

bool briefing_has_listener(const struct briefing *briefing)
{
    return briefing->proxy_port != 0;
}

void briefing_free(struct briefing *briefing)
{
    if (!briefing)
        return;
    stream_free(briefing->stream);
    timer_free(briefing->patience);
    settings_unref(briefing->settings);
    free(briefing->warning);
    free(briefing);
}
