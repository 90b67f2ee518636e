#include "daemon/backend/local/child.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/backend/local/host.h"
#include "protocol/text.h"

#define MAX_REPORT 2048

static _Noreturn void execute(const struct child_options *options, int report)
{
    signal(SIGPIPE, SIG_DFL);
    dup2(report, STDOUT_FILENO);
    dup2(report, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    dprintf(STDERR_FILENO, "%s", options->execute(options->argument)->message);
    _exit(EXIT_FAILURE);
}

/* As fork(). One that lasts becomes the daemon's own child. */
static pid_t clone_for(const struct child_options *options)
{
    unsigned long flags = SIGCHLD | (options->lasting ? CLONE_PARENT : 0);

    if (options->isolated)
        flags |= CLONE_NEWNS | CLONE_NEWPID | (geteuid() == 0 ? 0 : CLONE_NEWUSER);
    return (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
}

struct error *child_run(const void *argument, json_t **result)
{
    const struct child_options *options = argument;
    char report[MAX_REPORT] = {0};
    size_t size = 0;
    int status = -1;
    int ends[2];
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : clone_for(options);

    if (pid < 0)
        return host_error("start", options->isolated ? "a process in new namespaces" : "a process");
    if (pid == 0)
        execute(options, ends[1]);
    close(ends[1]);
    for (ssize_t got; (got = read(ends[0], report + size, sizeof(report) - 1 - size)) > 0;)
        size += (size_t)got;
    close(ends[0]);
    while (size > 0 && report[size - 1] == '\n')
        report[--size] = '\0';
    if (options->lasting ? size > 0 : waitpid(pid, &status, 0) < 0 || status != 0)
        return error_new(ERROR_ENGINE_ERROR, "%s",
                         size > 0 ? report : "its process ended without saying why");
    *result = text_to_json(report);
    return NULL;
}
