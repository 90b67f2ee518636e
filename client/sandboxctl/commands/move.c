#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    {"user", 'u', FLAG_TEXT, "USER", "with this user's rights"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *result = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_set_text(params, "path", invocation->operands[1]) ||
        command_set_text(params, "to", invocation->operands[2]) ||
        command_ask(invocation, "move", params, &result))
        return STATUS_FAILED;
    if (command_has(invocation, "json"))
        report_json(result, false);
    return 0;
}

const struct command command_move = {
    .name = "move",
    .synopsis = "TASK PATH TO [OPTIONS]",
    .summary = "move or rename a file or a folder in a sandbox",
    .description = "Gives PATH the new path TO, and replaces a file or an empty folder there.",
    .examples = "  sandboxctl move fix-42 /tmp/build dist\n",
    .flags = {flags},
    .min_operands = 3,
    .max_operands = 3,
    .run = run,
};
