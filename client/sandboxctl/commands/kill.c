#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    {"signal", 's', FLAG_NUMBER, "SIGNAL", "a name or a number; TERM by default"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *result = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_set_text(params, "process", invocation->operands[1]) ||
        command_ask(invocation, "signal", params, &result))
        return STATUS_FAILED;
    if (command_has(invocation, "json"))
        report_json(result, false);
    return 0;
}

const struct command command_kill = {
    .name = "kill",
    .synopsis = "TASK PROCESS [OPTIONS]",
    .summary = "signal a background process",
    .description = "Sends a signal to PROCESS and to all that it started, and does not wait.",
    .examples = "  sandboxctl kill fix-42 \"$server\"\n"
                "  sandboxctl kill fix-42 entrypoint -s HUP\n",
    .flags = {flags},
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
