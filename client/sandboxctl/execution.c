#include "client/sandboxctl/execution.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/sandboxctl/relay.h"
#include "client/sandboxctl/report.h"

#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80
#define MAX_EXIT_CODE 255

const struct flag execution_flags[] = {
    {"command", 'c', FLAG_TEXT, "COMMAND", "run this in the sandbox's shell"},
    {"interactive", 'i', FLAG_ON, NULL, "pass standard input on", .param = "stream_input"},
    {"tty", 't', FLAG_ON, NULL, "give the command a terminal"},
    {"timeout", 0, FLAG_NUMBER, "SECONDS", "kill the command after this long"},
    {"kill-grace", 0, FLAG_NUMBER, "SECONDS", "the time between SIGTERM and SIGKILL"},
    {"login", 0, FLAG_ON, NULL, "run it in a login shell"},
    {"merge-stderr", 0, FLAG_ON, NULL, "put standard error in standard output, in order"},
    {"session", 0, FLAG_TEXT, "NAME", "keep the shell's state from call to call"},
    {"max-output", 0, FLAG_NUMBER, "SIZE", "with --json, how much of each stream to keep"},
    {0},
};

static int add_program(const struct invocation *invocation, json_t *params)
{
    size_t first = invocation->command->min_operands;
    bool has_argv = invocation->operand_count > first;
    if (has_argv == (json_object_get(params, "command") != NULL))
        return report_failure("give either -c COMMAND or -- PROGRAM [ARGUMENT...]%s",
                              has_argv ? ", not both: quote COMMAND as one word" : "");
    if (!has_argv)
        return 0;

    json_t *argv = xcheck(json_array());
    json_object_set_new(params, "argv", argv);
    for (size_t index = first; index < invocation->operand_count; index++) {
        const char *word = invocation->operands[index];
        if (json_array_append_new(argv, json_string(word)) < 0)
            return report_failure("the argument `%s` is not valid UTF-8", word);
    }
    return 0;
}

static json_t *terminal_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col)
        size = (struct winsize){DEFAULT_ROWS, DEFAULT_COLUMNS};
    return xcheck(json_pack("{s:i, s:i}", "rows", size.ws_row, "cols", size.ws_col));
}

int execution_prepare(const struct invocation *invocation, json_t *params)
{
    flag_copy_values(execution_flags, invocation->values, params);
    if (command_has(invocation, "tty"))
        json_object_set_new(params, "tty", terminal_size());
    else
        json_object_del(params, "tty");

    /* The sandbox's default timeout is for agents. It applies here only if it was just asked for.
     */
    if (!json_object_get(params, "timeout") && !json_object_get(invocation->values, "exec_timeout"))
        json_object_set_new(params, "timeout", json_integer(0));

    if (!command_has(invocation, "json")) {
        json_object_set_new(params, "stream", json_true());
        json_object_set_new(params, "encoding", json_string("base64"));
    }
    return add_program(invocation, params);
}

static void explain_not_started(const json_t *params, const json_t *result)
{
    AUTO_FREE char *program = report_describe(json_array_get(json_object_get(params, "argv"), 0));
    AUTO_FREE char *cause = report_describe(json_object_get(result, "errno"));
    const char *meaning = strcmp(cause, "ENOENT") == 0 ? "not found" : "it cannot be run";
    report_note("could not start `%s`: %s (%s)", program, meaning, cause);
}

static void explain_end(const json_t *params, const json_t *result)
{
    AUTO_FREE char *reason = report_describe(json_object_get(result, "reason"));
    if (strcmp(reason, "timeout") == 0)
        report_note("the command timed out, and was killed");
    else if (strcmp(reason, "not_started") == 0)
        explain_not_started(params, result);

    size_t index;
    const json_t *limit;
    json_array_foreach(json_object_get(result, "limits_hit"), index, limit) {
        AUTO_FREE char *name = report_describe(limit);
        report_note("the sandbox hit its %s limit, which --%s sets", name, name);
    }
}

int execution_run(struct invocation *invocation, const json_t *params)
{
    json_auto_t *result = NULL;
    struct relay relay = {"exec", params, ENDPOINT_STDIN, ENDPOINT_STDOUT};
    int status = relay_run(invocation, &relay, &result);
    if (status)
        return status;

    if (command_has(invocation, "json"))
        report_json(result, false);
    else
        explain_end(params, result);

    const json_t *exit_code = json_object_get(result, "exit_code");
    json_int_t code = json_integer_value(exit_code);
    if (!json_is_integer(exit_code) || code < 0 || code > MAX_EXIT_CODE)
        return report_failure("the daemon's answer has no exit code");
    return (int)code;
}
