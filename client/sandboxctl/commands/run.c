#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "client/sandboxctl/creation.h"
#include "client/sandboxctl/execution.h"
#include "client/sandboxctl/report.h"
#include "client/sandboxctl/settings_flags.h"

/* Closing the connection would remove it too, but only after this program has exited. */
static int remove_sandbox(struct invocation *invocation, const char *task, int status)
{
    json_auto_t *params = xcheck(json_pack("{s:s}", "task_id", task));
    struct sandboxd_error *error = sandboxd_call(invocation->client, "cleanup", params, NULL);
    if (!error)
        return status;
    report_note("the sandbox `%s` may still exist: %s", task, sandboxd_error_message(error));
    sandboxd_error_free(error);
    return status ? status : STATUS_FAILED;
}

static int run_as_task(struct invocation *invocation, const char *task, const json_t *exec_params)
{
    json_auto_t *params = xcheck(json_pack("{s:s, s:s, s:b}", "task_id", task, "if_exists", "error",
                                           "cleanup_on_disconnect", true));
    json_auto_t *sandbox = NULL;
    int status = creation_run(invocation, params, &sandbox);
    if (status == STATUS_FAILED)
        return status;

    if (json_is_true(json_object_get(json_object_get(sandbox, "settings"), "persistent")))
        report_note("the persistent files are kept under the task `%s`", task);
    if (!status)
        status = execution_run(invocation, exec_params);
    return remove_sandbox(invocation, task, status);
}

static int run(struct invocation *invocation)
{
    uint64_t number;
    if (getrandom(&number, sizeof(number), 0) != (ssize_t)sizeof(number))
        return report_failure("cannot make a random task id: %s", strerror(errno));
    AUTO_FREE char *task = xasprintf("run-%016" PRIx64, number);

    json_auto_t *params = xcheck(json_pack("{s:s}", "task_id", task));
    if (execution_prepare(invocation, params) || command_connect(invocation))
        return STATUS_FAILED;
    return run_as_task(invocation, task, params);
}

const struct command command_run = {
    .name = "run",
    .synopsis = "[OPTIONS] (-c COMMAND | -- PROGRAM [ARGUMENT...])",
    .summary = "run a command in a sandbox that ends with it",
    .description = "Makes a sandbox, runs a command in it as `exec` does, and removes it.",
    .examples = "  sandboxctl run -- python -c 'print(6 * 7)'\n"
                "  sandboxctl run -v .:/workspace --timeout 300 -c 'make test'\n"
                "  sandboxctl run --profile strict -i -- python - < untrusted.py\n",
    .flags = {execution_command_flags, execution_stream_flags, settings_flags},
    .max_operands = COMMAND_ANY_COUNT,
    .takes_program = true,
    .run = run,
};
