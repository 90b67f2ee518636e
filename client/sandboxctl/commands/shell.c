#include <unistd.h>

#include "client/sandboxctl/execution.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    {"session", 0, FLAG_TEXT, "NAME", "start from this session's folder and variables"},
    {"tty", 't', FLAG_ON, NULL, "give it a terminal; on if standard input is one"},
    {"timeout", 0, FLAG_NUMBER, "SECONDS", "kill the shell after this long"},
    {0},
};

/* A call of its own, because input that was sent to a shell that did not start would be lost. */
static int choose_shell(struct invocation *invocation, json_t *params)
{
    json_auto_t *probe = xcheck(json_copy(params));
    json_auto_t *result = NULL;
    json_object_set_new(probe, "argv", json_pack("[s, s]", "bash", "--version"));
    flag_copy_values(flags, invocation->values, probe);
    json_object_del(probe, "tty");
    json_object_del(probe, "cwd"); /* a session would move there twice */
    if (command_ask(invocation, "exec", probe, &result))
        return STATUS_FAILED;

    const char *shell = json_object_get(result, "errno") ? "sh" : "bash";
    json_object_set_new(params, "argv", json_pack("[s]", shell));
    return 0;
}

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, execution_context_flags);
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        choose_shell(invocation, params))
        return STATUS_FAILED;

    flag_copy_values(flags, invocation->values, params);
    if (!json_object_get(params, "tty") && !command_has(invocation, "json"))
        json_object_set_new(params, "tty", json_boolean(isatty(STDIN_FILENO)));
    json_object_set_new(params, "stream_input", json_true());
    execution_add_terminal(invocation, params);
    execution_add_defaults(invocation, params);
    return execution_run(invocation, params);
}

const struct command command_shell = {
    .name = "shell",
    .synopsis = "TASK [OPTIONS]",
    .summary = "open a shell in a task's sandbox",
    .description =
        "Opens bash, else sh, in TASK's sandbox, with the variables that commands get\n"
        "there, and exits with its code. Input that is not a terminal is run as a script.",
    .examples = "  sandboxctl shell fix-42\n"
                "  sandboxctl shell fix-42 -u root -w /etc\n"
                "  sandboxctl shell fix-42 < setup.sh\n",
    .flags = {execution_context_flags, flags},
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
