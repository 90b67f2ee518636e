/* pause, stop and resume, which differ only in their method. */
#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"

static const struct flag resume_flags[] = {COMMAND_TIMEOUT_FLAG, {0}};

static const struct flag flags[] = {
    {"interrupt", 0, FLAG_ON, NULL, "fail its calls instead of waiting for them"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static int run_for(struct invocation *invocation, const char *task)
{
    json_auto_t *params = command_params(invocation, invocation->command->flags[0]);
    json_auto_t *sandbox = NULL;
    if (command_set_text(params, "task_id", task) ||
        command_ask(invocation, invocation->command->name, params, &sandbox))
        return STATUS_FAILED;
    if (command_has(invocation, "json"))
        report_json(sandbox, false);
    return 0;
}

static int run(struct invocation *invocation)
{
    int status = command_connect(invocation);

    for (size_t i = 0; invocation->client && i < invocation->operand_count; i++)
        if (run_for(invocation, invocation->operands[i]))
            status = STATUS_FAILED;
    return status;
}

const struct command command_pause = {
    .name = "pause",
    .synopsis = "TASK... [OPTIONS]",
    .summary = "freeze a sandbox's processes",
    .description =
        "Freezes every process of each TASK, once its calls have ended. The next command\n"
        "that needs the sandbox resumes it.",
    .examples = "  sandboxctl pause fix-42\n",
    .flags = {flags},
    .min_operands = 1,
    .max_operands = COMMAND_ANY_COUNT,
    .run = run,
};

const struct command command_stop = {
    .name = "stop",
    .synopsis = "TASK... [OPTIONS]",
    .summary = "free a sandbox's memory, and keep its files",
    .description = "Ends the processes and sessions of each TASK, once its calls have ended. The\n"
                   "next command that needs the sandbox starts it again, with its files.",
    .examples = "  sandboxctl stop fix-42\n",
    .flags = {flags},
    .min_operands = 1,
    .max_operands = COMMAND_ANY_COUNT,
    .run = run,
};

const struct command command_resume = {
    .name = "resume",
    .synopsis = "TASK... [OPTIONS]",
    .summary = "make a paused or stopped sandbox ready",
    .description = "Undoes pause or stop for each TASK.",
    .examples = "  sandboxctl resume fix-42\n",
    .flags = {resume_flags},
    .min_operands = 1,
    .max_operands = COMMAND_ANY_COUNT,
    .run = run,
};
