#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"
#include "client/sandboxctl/table.h"

static const struct flag flags[] = {COMMAND_TIMEOUT_FLAG, {0}};

static void add_members(json_t *rows, const char *group, json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value)
        json_array_append_new(rows, json_pack("[s++, O]", group, ".", key, value));
}

static void print_table(json_t *status)
{
    json_auto_t *rows = xcheck(json_array());
    const char *key;
    json_t *value;
    json_object_foreach(status, key, value) {
        if (json_is_object(value))
            add_members(rows, key, value);
        else
            json_array_append_new(rows, json_pack("[s, O]", key, value));
    }
    table_print(rows);
}

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *status = NULL;
    if (command_ask(invocation, "status", params, &status))
        return STATUS_FAILED;

    if (command_has(invocation, "json"))
        report_json(status, false);
    else
        print_table(status);
    return 0;
}

const struct command command_status = {
    .name = "status",
    .synopsis = "[OPTIONS]",
    .summary = "show the daemon's version, engine and load",
    .description =
        "Prints the daemon's version, its engine, its counts of sandboxes and its limits.",
    .examples = "  sandboxctl status\n"
                "  sandboxctl status --json | jq .engine.available\n",
    .flags = {flags},
    .run = run,
};
