#include "daemon/sandbox/readiness.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/timer.h"
#include "daemon/config/forward_env.h"
#include "daemon/container/failure.h"
#include "daemon/sandbox/env.h"
#include "daemon/sandbox/guest_setup.h"
#include "daemon/sandbox/sandbox_private.h"
#include "protocol/message.h"
#include "protocol/text.h"

#define FIRST_PAUSE_SECONDS 0.01
#define LONGEST_PAUSE_SECONDS 0.25
#define PAUSE_GROWTH 1.5
#define KEPT_OUTPUT ((size_t)8 << 10)

struct readiness {
    struct chain chain; /* its step reads `env_file` */
    struct sandbox *sandbox;
    json_t *forwarded;   /* if `env_file` was read */
    bool tries_platform; /* before `ready_command` */
    struct stream *attempt;
    struct buffer attempt_output;
    struct stream *entrypoint;
    struct buffer entrypoint_output;
    struct timer *timer; /* the pause before an attempt, or its time limit */
    double pause;
};

static void readiness_clear(void *chain)
{
    struct readiness *readiness = chain;

    stream_free(readiness->attempt);
    stream_free(readiness->entrypoint);
    buffer_clear(&readiness->attempt_output);
    buffer_clear(&readiness->entrypoint_output);
    timer_free(readiness->timer);
    json_decref(readiness->forwarded);
}

/* Takes `error`. */
static void finish(struct readiness *readiness, struct error *error)
{
    chain_finish(readiness, error);
    error_free(error);
}

static void keep_end(struct buffer *kept, struct bytes more)
{
    buffer_append(kept, more.data, more.size);
    if (kept->size <= KEPT_OUTPUT)
        return;
    memmove(kept->data, kept->data + kept->size - KEPT_OUTPUT, KEPT_OUTPUT);
    kept->size = KEPT_OUTPUT;
}

static json_t *take_text(struct buffer *output)
{
    for (size_t i = 0; i < output->size; i++)
        if (!output->data[i])
            output->data[i] = ' ';
    buffer_append(output, "", 1);

    json_t *text = text_to_json((const char *)output->data);

    buffer_clear(output);
    return text;
}

static bool has_succeeded(struct bytes result)
{
    return message_number(result, FIELD_EXIT_CODE, 1) == 0 && !message_has(result, FIELD_KILLED);
}

static char *describe_end(struct bytes result)
{
    if (message_has(result, FIELD_EXIT_CODE))
        return xasprintf("exited with %d", (int)message_number(result, FIELD_EXIT_CODE, 0));
    if (message_has(result, FIELD_SIGNAL))
        return xasprintf("was killed by signal %d", (int)message_number(result, FIELD_SIGNAL, 0));
    if (message_has(result, FIELD_ERRNO))
        return xasprintf("could not start (%s)",
                         strerror((int)message_number(result, FIELD_ERRNO, 0)));
    return xstrdup("could not start");
}

/* The entrypoint. */

static void on_entrypoint_output(void *context, bool is_stderr, struct bytes bytes)
{
    struct readiness *readiness = context;

    (void)is_stderr;
    keep_end(&readiness->entrypoint_output, bytes);
}

/* One that exits 0 may have left a server running. */
static void on_entrypoint_ended(void *context, struct bytes result)
{
    struct readiness *readiness = context;
    const char *warning = readiness->sandbox->warning;
    AUTO_FREE char *end = describe_end(result);

    if (has_succeeded(result))
        return;

    struct error *error =
        message_has(result, FIELD_FAILURE) && warning
            ? error_new(ERROR_NOT_READY, "%s", warning)
            : error_new(ERROR_NOT_READY, "the entrypoint %s before `ready_command` succeeded", end);

    finish(readiness, error_with(error, "output", take_text(&readiness->entrypoint_output)));
}

static void follow_entrypoint(struct readiness *readiness, struct channel *channel)
{
    static const struct stream_handler handler = {.data = on_entrypoint_output,
                                                  .finished = on_entrypoint_ended};
    AUTO_BUFFER struct buffer request = {0};

    message_put_number(&request, FIELD_OPERATION, OPERATION_FOLLOW);
    message_put_string(&request, FIELD_PROCESS, GUEST_SETUP_ENTRYPOINT);
    message_put_number(&request, FIELD_STDOUT_BYTES, 0);
    message_put_number(&request, FIELD_STDERR_BYTES, 0);
    message_put_number(&request, FIELD_WAIT, 1);
    readiness->entrypoint = stream_open(channel, buffer_bytes(&request), &handler, readiness);
}

/* Attempts. */

static const json_t *command_of(const struct settings *settings)
{
    const json_t *command = settings_value(settings, "ready_command");

    return json_is_null(command) ? NULL : command;
}

static void on_attempt_output(void *context, bool is_stderr, struct bytes bytes)
{
    struct readiness *readiness = context;

    (void)is_stderr;
    keep_end(&readiness->attempt_output, bytes);
}

/* The guest is built for the host, and so starts whatever the image is for. */
static void on_platform_tried(struct readiness *readiness, struct bytes result)
{
    const struct settings *settings = readiness->sandbox->lease.settings;

    readiness->tries_platform = false;
    buffer_clear(&readiness->attempt_output);
    if (message_number(result, FIELD_ERRNO, 0) == ENOEXEC)
        finish(readiness, error_param(ERROR_UNSUPPORTED, "platform",
                                      "this host cannot run programs for %s: install an emulator, "
                                      "such as qemu-user-static",
                                      settings->platform));
    else if (!command_of(settings))
        finish(readiness, NULL);
    else
        timer_wake(readiness->timer);
}

static void on_attempt_ended(void *context, struct bytes result)
{
    struct readiness *readiness = context;
    struct sandbox *sandbox = readiness->sandbox;

    stream_free(TAKE(readiness->attempt));
    timer_clear(readiness->timer);
    if (readiness->tries_platform) {
        on_platform_tried(readiness, result);
    } else if (has_succeeded(result)) {
        finish(readiness, NULL);
    } else if (message_number(result, FIELD_FAILURE, 0) == FAILURE_UNSUPPORTED) {
        finish(readiness, failure_from_result(result));
    } else {
        AUTO_FREE char *end = describe_end(result);

        json_decref(sandbox->last_try);
        sandbox->last_try = xcheck(
            json_pack("{ss so}", "end", end, "output", take_text(&readiness->attempt_output)));
        timer_set(readiness->timer, readiness->pause);
        readiness->pause = fmin(readiness->pause * PAUSE_GROWTH, LONGEST_PAUSE_SECONDS);
    }
}

static struct error *put_attempt(struct buffer *request, const struct readiness *readiness)
{
    const struct settings *settings = readiness->sandbox->lease.settings;
    json_auto_t *trivial =
        readiness->tries_platform ? json_pack("[sss]", "/bin/sh", "-c", ":") : NULL;
    const json_t *command = trivial ? trivial : command_of(settings);

    message_put_number(request, FIELD_OPERATION, OPERATION_EXEC);
    message_put_string(request, FIELD_COMMAND, json_string_value(command));
    for (size_t i = 0; i < json_array_size(command); i++)
        message_put_string(request, FIELD_ARGUMENT, json_string_value(json_array_get(command, i)));
    message_put_number(request, FIELD_MERGE_STDERR, 1);
    message_put_number(request, FIELD_MAX_OUTPUT, KEPT_OUTPUT);
    env_put(request, readiness->forwarded);
    return readiness->forwarded ? NULL : env_put_forwarded(request, settings);
}

static void attempt(struct readiness *readiness, struct channel *channel)
{
    static const struct stream_handler handler = {.data = on_attempt_output,
                                                  .finished = on_attempt_ended};
    const struct settings *settings = readiness->sandbox->lease.settings;
    AUTO_BUFFER struct buffer request = {0};
    struct error *error = put_attempt(&request, readiness);

    if (error) {
        finish(readiness, error);
        return;
    }
    if (settings->run_entrypoint && !readiness->tries_platform && !readiness->entrypoint)
        follow_entrypoint(readiness, channel);
    readiness->attempt = stream_open(channel, buffer_bytes(&request), &handler, readiness);
    if (!readiness->attempt)
        timer_set(readiness->timer, LONGEST_PAUSE_SECONDS);
    else if (settings->exec_timeout > 0)
        timer_set(readiness->timer, settings->exec_timeout);
}

static void on_timer(void *context)
{
    struct readiness *readiness = context;
    struct channel *channel = container_channel(readiness->sandbox->container);

    if (readiness->attempt)
        stream_cancel(readiness->attempt);
    else if (channel)
        attempt(readiness, channel);
}

static void on_env_file_read(void *context, const struct error *error, const json_t *variables)
{
    struct readiness *readiness = context;

    readiness->chain.step = NULL;
    readiness->forwarded = json_incref((json_t *)variables);
    if (error)
        finish(readiness, error_copy(error));
    else
        timer_wake(readiness->timer);
}

bool readiness_is_asked(const struct settings *settings)
{
    return settings->platform || command_of(settings);
}

struct job *readiness_wait(struct sandbox *sandbox, job_done_fn *done, void *context)
{
    const struct sandbox_shared *shared = sandbox->shared;
    const struct settings *settings = sandbox->lease.settings;
    struct readiness *readiness = chain_new(sizeof(*readiness), readiness_clear, done, context);

    readiness->sandbox = sandbox;
    readiness->tries_platform = settings->platform != NULL;
    readiness->pause = FIRST_PAUSE_SECONDS;
    readiness->timer = timer_new(shared->registry->base, on_timer, readiness);
    readiness->chain.step =
        forward_variables_start(shared->env_file_reads, shared->config->env_file,
                                settings->forward_env, on_env_file_read, readiness);
    if (!readiness->chain.step)
        timer_wake(readiness->timer);
    return &readiness->chain.job;
}
