#include <stdio.h>

#include "client/sandboxctl/relay.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    {"recursive", 'r', FLAG_ON, NULL, "also in the folders below it"},
    {"user", 'u', FLAG_TEXT, "USER", "with this user's rights"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static int print_change(void *invocation, const json_t *params)
{
    json_auto_t *change = xcheck(json_deep_copy(params));
    AUTO_FREE char *type = report_describe(json_object_get(change, "type"));
    AUTO_FREE char *name = report_describe(json_object_get(change, "name"));

    json_object_del(change, "request");
    if (command_has(invocation, "json"))
        report_json(change, false);
    else
        printf("%s %s\n", type, name);
    return fflush(stdout) == 0 ? 0 : STATUS_BROKEN_PIPE;
}

static int run(struct invocation *invocation)
{
    const char *path = invocation->operand_count > 1 ? invocation->operands[1] : ".";
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *result = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_set_text(params, "path", path))
        return STATUS_FAILED;

    struct relay relay = {"watch", params, .reads_only = true, .notified = print_change,
                          .context = invocation};
    return relay_run(invocation, &relay, &result);
}

const struct command command_watch = {
    .name = "watch",
    .synopsis = "TASK [FOLDER] [OPTIONS]",
    .summary = "print the changes in a sandbox's folder",
    .description =
        "Prints `ready .`, and then the type and the name of each change in FOLDER, or in\n"
        "the workdir, until it is interrupted or the folder is gone.",
    .examples = "  sandboxctl watch fix-42 src -r\n",
    .flags = {flags},
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
