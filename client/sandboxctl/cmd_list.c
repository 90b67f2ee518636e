#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"
#include "client/sandboxctl/table.h"

static const struct flag flags[] = {
    {"labels", 'l', FLAG_LABELS, "KEY=VALUE", "only sandboxes with every such label", "label"},
    {"all", 'a', FLAG_ON, NULL, "every user's; for root and the daemon's user"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static json_t *make_row(const json_t *sandbox)
{
    const json_t *settings = json_object_get(sandbox, "settings");
    return xcheck(json_pack("[O?, O?, O?, O?, O?, o]", json_object_get(sandbox, "task_id"),
                            json_object_get(sandbox, "state"), json_object_get(sandbox, "profile"),
                            json_object_get(settings, "image"),
                            json_object_get(sandbox, "last_used_at"),
                            table_pairs(json_object_get(settings, "labels"))));
}

static void print_table(const json_t *sandboxes)
{
    json_auto_t *rows = xcheck(json_pack("[[s, s, s, s, s, s]]", "TASK", "STATE", "PROFILE",
                                         "IMAGE", "LAST USED", "LABELS"));
    for (size_t index = 0; index < json_array_size(sandboxes); index++)
        json_array_append_new(rows, make_row(json_array_get(sandboxes, index)));
    table_print(rows);
}

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *result = NULL;
    if (command_ask(invocation, "list", params, &result))
        return STATUS_FAILED;

    if (command_has(invocation, "json"))
        report_json(result, false);
    else
        print_table(json_object_get(result, "sandboxes"));
    return 0;
}

const struct command command_list = {
    .name = "list",
    .synopsis = "[OPTIONS]",
    .summary = "list sandboxes",
    .description = "Prints a table of your sandboxes.",
    .examples = "  sandboxctl list --label run=7\n"
                "  sandboxctl list --json | jq -r '.sandboxes[].task_id'\n",
    .flags = {flags},
    .run = run,
};
