#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/sandboxctl/command.h"
#include "client/sandboxctl/forward.h"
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

static void print_address(const struct invocation *invocation, const json_t *address)
{
    AUTO_FREE char *host = report_describe(json_object_get(address, "host"));
    AUTO_FREE char *port = report_describe(json_object_get(address, "port"));
    if (command_has(invocation, "json"))
        report_json(address, false);
    else
        printf("%s:%s\n", host, port);
}

static bool is_through_gateway(const struct sandboxd *client)
{
    int domain = AF_UNIX;
    getsockopt(sandboxd_fd(client), SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)});
    return domain != AF_UNIX;
}

static bool is_port(const json_t *value, json_int_t lowest)
{
    return json_is_integer(value) && json_integer_value(value) >= lowest &&
           json_integer_value(value) <= UINT16_MAX;
}

/* The daemon's own loopback is of no use on another machine. */
static int forward(struct invocation *invocation, json_t *params)
{
    const json_t *host_port = json_object_get(params, "host_port");
    if (command_has(invocation, "close"))
        return report_failure(
            "with a URL, a port lasts as long as its `sandboxctl port`: end that");
    if (!is_port(json_object_get(params, "port"), 1) || (host_port && !is_port(host_port, 0)))
        return report_failure("with a URL, a port must be a TCP port's number, from 1 to 65535");

    uint16_t port = (uint16_t)json_integer_value(host_port);
    json_auto_t *task =
        xcheck(json_pack("{s:O, s:O*}", "task_id", json_object_get(params, "task_id"), "timeout",
                         json_object_get(params, "timeout")));
    AUTO_CLOSE int listener = -1;
    if (command_ask(invocation, "inspect", task, NULL) || forward_listen(&port, &listener))
        return STATUS_FAILED;

    json_auto_t *address = xcheck(json_pack("{s:s, s:i}", "host", "127.0.0.1", "port", port));
    print_address(invocation, address);
    if (fflush(stdout) != 0)
        return STATUS_FAILED;
    if (isatty(STDERR_FILENO))
        report_note("the port is open until Ctrl-C");
    json_object_del(params, "host_port");
    json_object_del(params, "timeout");
    return command_set_text(params, "encoding", "base64")
               ? STATUS_FAILED
               : forward_serve(invocation, listener, params);
}

static int run(struct invocation *invocation)
{
    static const struct flag port = {"port", .type = FLAG_NUMBER};
    const char *method = command_has(invocation, "close") ? "close_port" : "open_port";
    json_auto_t *params = command_params(invocation, flags);
    json_auto_t *address = NULL;
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        flag_store(&port, invocation->operands[1], params) || command_connect(invocation))
        return STATUS_FAILED;
    if (is_through_gateway(invocation->client))
        return forward(invocation, params);
    if (command_ask(invocation, method, params, &address))
        return STATUS_FAILED;
    print_address(invocation, address);
    return 0;
}

const struct command command_port = {
    .name = "port",
    .synopsis = "TASK PORT [OPTIONS]",
    .summary = "reach a sandbox's port from the host",
    .description =
        "Prints a loopback address that reaches PORT in TASK's sandbox, even one with no\n"
        "network. It is open to every local user, until it is closed or the daemon ends.\n"
        "With a URL, the address is on this machine, and lasts until sandboxctl is ended.",
    .examples = "  curl \"http://$(sandboxctl port fix-42 8000)/\"\n"
                "  sandboxctl port fix-42 8000 --close\n",
    .flags = {own_flags, flags},
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
