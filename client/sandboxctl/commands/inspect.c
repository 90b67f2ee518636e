#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {COMMAND_TIMEOUT_FLAG, {0}};

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *sandbox = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_ask(invocation, "inspect", params, &sandbox))
        return STATUS_FAILED;
    report_json(sandbox, !command_has(invocation, "json"));
    return 0;
}

const struct command command_inspect = {
    .name = "inspect",
    .synopsis = "TASK [OPTIONS]",
    .summary = "show a sandbox's state, settings and usage",
    .description = "Prints the state of TASK's sandbox, its settings as in force, and its usage.",
    .examples = "  sandboxctl inspect fix-42\n"
                "  sandboxctl inspect fix-42 --json | jq .usage.memory\n",
    .flags = {flags},
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
