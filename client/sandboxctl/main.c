#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/sandboxctl/arguments.h"
#include "client/sandboxctl/help.h"
#include "client/sandboxctl/report.h"

/* Else the socket could become standard output, and a sandbox's bytes be taken for calls. */
static bool occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        /* Read-only, so that writing to a closed stream still fails. */
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            return false;
    }
    return true;
}

static int run(char **words, struct invocation *invocation)
{
    if (arguments_parse(words, invocation))
        return STATUS_FAILED;
    if (command_has(invocation, "help")) {
        help_print(invocation->command);
        return 0;
    }
    if (command_has(invocation, "version")) {
        puts("sandboxctl " SANDBOXD_VERSION);
        return 0;
    }
    return arguments_check(invocation) ? STATUS_FAILED : invocation->command->run(invocation);
}

static int finish(int status)
{
    if (status == STATUS_BROKEN_PIPE) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
        return 128 + SIGPIPE;
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return report_failure("cannot write to standard output: %s", strerror(errno));
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !occupy_closed_streams())
        return STATUS_FAILED;

    AUTO_FREE char **operands = xcalloc((size_t)argc, sizeof(*operands));
    json_auto_t *values = xcheck(json_object());
    struct invocation invocation = {.values = values, .operands = operands};
    int status = run(argv + 1, &invocation);
    sandboxd_close(invocation.client);
    json_decref(invocation.status);
    return finish(status);
}
