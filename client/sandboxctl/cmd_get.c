#include <string.h>

#include "client/sandboxctl/copy.h"
#include "client/sandboxctl/destination.h"
#include "client/sandboxctl/report.h"

static int report(struct sandboxd_error *error)
{
    const char *folder = copy_folder_in_error(error);
    if (!folder)
        return report_error(error);
    copy_refuse_folder(folder);
    sandboxd_error_free(error);
    return STATUS_FAILED;
}

static int receive(struct invocation *invocation, const json_t *params, const char *local,
                   const char *name)
{
    AUTO_DESTINATION struct destination *destination = destination_open(local, name);
    if (!destination)
        return STATUS_FAILED;

    json_auto_t *result = NULL;
    struct relay relay = {"read_file", params, .output = destination_endpoint(destination),
                          .reads_only = true, .report = report};
    int status = relay_run(invocation, &relay, &result);
    if (!status)
        status = destination_commit(destination);
    if (!status && command_has(invocation, "json"))
        report_json(result, false);
    return status;
}

static int run(struct invocation *invocation)
{
    const char *remote = invocation->operands[1];
    const char *local = invocation->operands[2];
    const char *name = copy_remote_base_name(remote);
    if (!*remote)
        return report_failure("REMOTE is empty: name a file in the sandbox");
    if (!name)
        return copy_refuse_folder(remote);
    if (strcmp(local, "-") == 0 && command_has(invocation, "json"))
        return report_failure("--json and `-` both need standard output: name a file as LOCAL");

    json_auto_t *params = copy_params(invocation);
    json_object_set_new(params, "stream", json_true());
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_set_text(params, "path", remote) || command_connect(invocation))
        return STATUS_FAILED;
    return receive(invocation, params, local, name);
}

const struct command command_get = {
    .name = "get",
    .synopsis = "TASK REMOTE LOCAL [OPTIONS]",
    .summary = "copy a file out of a sandbox",
    .description = "Copies the file REMOTE in TASK's sandbox to LOCAL: all of it or nothing. `-`\n"
                   "is standard output. A LOCAL that is a folder takes REMOTE's name.",
    .examples = "  sandboxctl get fix-42 report.xml .\n"
                "  sandboxctl get fix-42 /tmp/build.log - | less\n",
    .flags = {copy_flags},
    .min_operands = 3,
    .max_operands = 3,
    .run = run,
};
