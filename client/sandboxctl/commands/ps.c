#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"
#include "client/sandboxctl/table.h"

static const struct flag flags[] = {COMMAND_TIMEOUT_FLAG, {0}};

static json_t *make_row(const json_t *process)
{
    bool running = json_is_true(json_object_get(process, "running"));
    return xcheck(json_pack("[O?, s, O?]", json_object_get(process, "process"),
                            running ? "running" : "ended", json_object_get(process, "command")));
}

static void print_table(const json_t *processes)
{
    json_auto_t *rows = xcheck(json_pack("[[s, s, s]]", "PROCESS", "STATE", "COMMAND"));
    for (size_t index = 0; index < json_array_size(processes); index++)
        json_array_append_new(rows, make_row(json_array_get(processes, index)));
    table_print(rows);
}

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *result = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_ask(invocation, "list_processes", params, &result))
        return STATUS_FAILED;

    if (command_has(invocation, "json"))
        report_json(result, false);
    else
        print_table(json_object_get(result, "processes"));
    return 0;
}

const struct command command_ps = {
    .name = "ps",
    .synopsis = "TASK [OPTIONS]",
    .summary = "list a sandbox's background processes",
    .description = "Prints a table of the background processes in TASK's sandbox, oldest first.",
    .examples = "  sandboxctl ps fix-42\n",
    .flags = {flags},
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
