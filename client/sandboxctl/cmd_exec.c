#include "client/sandboxctl/execution.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    {"env", 'e', FLAG_ENVIRON, "NAME[=VALUE]", "set a variable; NAME alone passes yours on"},
    {"user", 'u', FLAG_TEXT, "USER", "run as this user"},
    {"cwd", 'w', FLAG_TEXT, "DIR", "start in this folder", "workdir"},
    {0},
};

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        execution_prepare(invocation, params))
        return STATUS_FAILED;
    return execution_run(invocation, params);
}

const struct command command_exec = {
    .name = "exec",
    .synopsis = "TASK [OPTIONS] (-c COMMAND | -- PROGRAM [ARGUMENT...])",
    .summary = "run a command in a task's sandbox",
    .description = "Runs a command in TASK's sandbox, passes its output on, and exits with its\n"
                   "code. It has no timeout unless one is given. Ctrl-C kills all that it started.",
    .examples = "  sandboxctl exec fix-42 -c 'pytest -x 2>&1 | tail'\n"
                "  sandboxctl exec fix-42 --timeout 30 -w src -- python main.py\n"
                "  tar -c src | sandboxctl exec fix-42 -i -- tar -x\n",
    .flags = {execution_flags, flags},
    .min_operands = 1,
    .max_operands = COMMAND_ANY_COUNT,
    .takes_program = true,
    .run = run,
};
