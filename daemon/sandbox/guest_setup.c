#include "daemon/sandbox/guest_setup.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/timer.h"
#include "daemon/config/forward_env.h"
#include "daemon/container/failure.h"
#include "daemon/sandbox/env.h"
#include "daemon/tunnel/proxy.h"
#include "protocol/message.h"

/* After this, a request is cancelled and made again. A guest that is stuck fails to confirm that.
 */
#define PATIENCE_SECONDS 5.0

struct guest_setup {
    const struct container *container;
    const struct settings *settings;
    json_t *unproxied;
    bool spawns;
    const struct config *config;
    struct blocking_pool *reads;
    struct job *reading;
    json_t *forwarded; /* if `env_file` was read */
    enum operation operation;
    uint16_t proxy_port; /* 0 unless the guest listens */
    char *warning;
    struct stream *stream;
    struct timer *patience;
    guest_setup_done_fn *done;
    void *context;
};

static void ask(void *context);

/* Takes `problem`, which is why the image's command does not run, or NULL. */
static void finish(struct guest_setup *setup, struct error *problem)
{
    const char *what = setup->settings->entrypoint ? "entrypoint" : "image's own command";
    AUTO_FREE char *warning =
        problem ? xasprintf("the %s is not running: %s", what, problem->message) : NULL;

    error_free(problem);
    timer_clear(setup->patience);
    setup->done(setup->context, setup->settings, warning ? warning : setup->warning);
}

static enum operation operation_after_recall(const struct settings *settings)
{
    bool listens = json_array_size(settings->allow_hosts) + json_array_size(settings->routes) > 0;

    return listens ? OPERATION_LISTEN : OPERATION_SET_ENV;
}

static void note_listener(struct guest_setup *setup, struct bytes result)
{
    AUTO_ERROR struct error *error = failure_from_result(result);

    if (error)
        setup->warning =
            xasprintf("no route or host of allow_hosts can be reached: %s", error->message);
    else
        setup->proxy_port = (uint16_t)message_number(result, FIELD_PORT, 0);
}

static struct error *check_spawned(struct bytes result)
{
    if (message_has(result, FIELD_FAILURE) || !message_has(result, FIELD_ERRNO))
        return failure_from_result(result);
    return error_new(ERROR_FILE_ERROR, "%s", strerror((int)message_number(result, FIELD_ERRNO, 0)));
}

static void on_env_file_read(void *context, const struct error *error, const json_t *variables)
{
    struct guest_setup *setup = context;

    setup->reading = NULL;
    setup->forwarded = json_incref((json_t *)variables);
    if (error)
        finish(setup, error_copy(error));
    else
        ask(setup);
}

static void on_result(void *context, struct bytes result)
{
    struct guest_setup *setup = context;

    if (setup->operation == OPERATION_SPAWN) {
        finish(setup, check_spawned(result));
    } else if (setup->operation == OPERATION_LISTEN) {
        note_listener(setup, result);
        setup->operation = OPERATION_SET_ENV;
        ask(setup);
    } else if (message_has(result, FIELD_FAILURE)) {
        return; /* it is asked again when patience runs out */
    } else if (setup->operation == OPERATION_GET_ENV) {
        json_auto_t *recalled = env_from_result(result);

        env_fill(&setup->settings, recalled);
        setup->operation = operation_after_recall(setup->settings);
        ask(setup);
    } else if (setup->spawns) {
        setup->operation = OPERATION_SPAWN;
        timer_clear(setup->patience);
        setup->reading =
            forward_variables_start(setup->reads, setup->config->env_file,
                                    setup->settings->forward_env, on_env_file_read, setup);
        if (!setup->reading)
            ask(setup);
    } else {
        finish(setup, NULL);
    }
}

static struct error *put_entrypoint(struct buffer *request, const struct guest_setup *setup)
{
    const struct container_info *info = container_info(setup->container);

    if (json_array_size(info->command) == 0)
        return error_new(ERROR_UNSUPPORTED, "the image has neither an entrypoint nor a command");
    message_put_string(request, FIELD_PROCESS, GUEST_SETUP_ENTRYPOINT);
    message_put_string(request, FIELD_CWD, info->command_dir);
    for (size_t i = 0; i < json_array_size(info->command); i++)
        message_put_string(request, FIELD_ARGUMENT,
                           json_string_value(json_array_get(info->command, i)));
    env_put(request, setup->forwarded);
    return setup->forwarded ? NULL : env_put_forwarded(request, setup->settings);
}

static void ask(void *context)
{
    static const struct stream_handler handler = {.finished = on_result};
    struct guest_setup *setup = context;
    struct channel *channel = container_channel(setup->container);
    AUTO_BUFFER struct buffer request = {0};
    struct error *error = NULL;

    stream_free(TAKE(setup->stream));
    message_put_number(&request, FIELD_OPERATION, setup->operation);
    if (setup->operation == OPERATION_LISTEN)
        message_put_number(&request, FIELD_PORT, PROXY_PORT);
    if (setup->operation == OPERATION_SET_ENV && setup->proxy_port) {
        if (json_array_size(setup->settings->allow_hosts) > 0)
            env_put_proxy(&request, setup->settings, setup->proxy_port, setup->unproxied);
        env_put_routes(&request, setup->settings, setup->config, setup->proxy_port);
    }
    if (setup->operation == OPERATION_SET_ENV) {
        env_put(&request, setup->settings->env);
        env_put_image_defaults(&request, setup->settings);
    }
    if (setup->operation == OPERATION_SPAWN && (error = put_entrypoint(&request, setup))) {
        finish(setup, error);
        return;
    }
    if (channel)
        setup->stream = stream_open(channel, buffer_bytes(&request), &handler, setup);
    timer_set(setup->patience, PATIENCE_SECONDS);
}

struct guest_setup *guest_setup_start(struct event_base *base, const struct container *container,
                                      const struct settings *settings, json_t *unproxied,
                                      bool may_spawn, const struct config *config,
                                      struct blocking_pool *reads, guest_setup_done_fn *done,
                                      void *context)
{
    AUTO_FREE char *unknown = env_unknown_names(settings);
    struct guest_setup *setup = xmalloc(sizeof(*setup));

    *setup = (struct guest_setup){
        .container = container,
        .settings = settings_ref(settings),
        .unproxied = unproxied,
        .spawns = may_spawn && settings->run_entrypoint,
        .config = config,
        .reads = reads,
        .operation = unknown ? OPERATION_GET_ENV : operation_after_recall(settings),
        .patience = timer_new(base, ask, setup),
        .done = done,
        .context = context,
    };
    ask(setup);
    return setup;
}

uint16_t guest_setup_proxy_port(const struct guest_setup *setup)
{
    return setup->proxy_port;
}

void guest_setup_free(struct guest_setup *setup)
{
    if (!setup)
        return;
    stream_free(setup->stream);
    job_cancel(setup->reading);
    json_decref(setup->forwarded);
    json_decref(setup->unproxied);
    timer_free(setup->patience);
    settings_unref(setup->settings);
    free(setup->warning);
    free(setup);
}
