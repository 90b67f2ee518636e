#include "client/sandboxctl/relay.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static int run(struct invocation *invocation)
{
    static const struct flag port = {"port", .type = FLAG_NUMBER};
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *result = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_set_text(params, "encoding", "base64") ||
        flag_store(&port, invocation->operands[1], params) || command_learn_features(invocation))
        return STATUS_FAILED;

    struct relay relay = {"connect", params, ENDPOINT_STDIN, ENDPOINT_STDOUT};
    return relay_run(invocation, &relay, &result);
}

const struct command command_connect_port = {
    .name = "connect",
    .synopsis = "TASK PORT [OPTIONS]",
    .summary = "join standard input and output to a sandbox's port",
    .description = "Connects to the TCP port PORT in TASK's sandbox, as nc does, until the server\n"
                   "closes the connection. It opens no port on the host.",
    .examples = "  printf 'GET / HTTP/1.0\\r\\n\\r\\n' | sandboxctl connect fix-42 8000\n"
                "  ssh -o ProxyCommand='sandboxctl connect fix-42 2222' fix-42\n",
    .flags = {flags},
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
