#include "client/sandboxctl/execution.h"
#include "client/sandboxctl/report.h"

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, execution_context_flags);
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
                "  sandboxctl exec fix-42 -it python\n"
                "  tar -c src | sandboxctl exec fix-42 -i -- tar -x\n",
    .flags = {execution_command_flags, execution_stream_flags, execution_context_flags},
    .min_operands = 1,
    .max_operands = COMMAND_ANY_COUNT,
    .takes_program = true,
    .run = run,
};
