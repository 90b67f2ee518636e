#include <stdio.h>

#include "client/sandboxctl/command.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    {"host-port", 0, FLAG_NUMBER, "PORT", "the host's port; by default, a free one"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static const struct flag own_flags[] = {
    {"close", 0, FLAG_ON, NULL, "close the port, and its connections"},
    {0},
};

static void print_address(const json_t *address)
{
    AUTO_FREE char *host = report_describe(json_object_get(address, "host"));
    AUTO_FREE char *port = report_describe(json_object_get(address, "port"));
    printf("%s:%s\n", host, port);
}

static int run(struct invocation *invocation)
{
    static const struct flag port = {"port", .type = FLAG_NUMBER};
    const char *method = command_has(invocation, "close") ? "close_port" : "open_port";
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *address = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        flag_store(&port, invocation->operands[1], params) ||
        command_ask(invocation, method, params, &address))
        return STATUS_FAILED;

    if (command_has(invocation, "json"))
        report_json(address, false);
    else
        print_address(address);
    return 0;
}

const struct command command_port = {
    .name = "port",
    .synopsis = "TASK PORT [OPTIONS]",
    .summary = "reach a sandbox's port from the host",
    .description =
        "Prints a loopback address that reaches PORT in TASK's sandbox, even one with no\n"
        "network. It is open to every local user, until it is closed or the daemon ends.",
    .examples = "  curl \"http://$(sandboxctl port fix-42 8000)/\"\n"
                "  sandboxctl port fix-42 8000 --close\n",
    .flags = {own_flags, flags},
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
