#include "daemon/backend/docker/image/credential_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/backend/docker/api/reply.h"

#define MAX_ANSWER (256 * 1024)
#define NOT_FOUND "credentials not found in native keychain"

/* These return an errno, or 0. */

static int spawn(char *const argv[], int input, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    int failure = posix_spawnp(pid, argv[0], &actions, NULL, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* A file takes the output: an agent that the helper leaves running would hold a pipe open. */
static int run(char *const argv[], const char *text, struct buffer *printed, int *status)
{
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    pid_t pid;

    if (input < 0 || output < 0 || pwrite(input, text, strlen(text), 0) < 0)
        return errno;

    int failure = spawn(argv, input, output, &pid);

    if (failure)
        return failure;
    if (waitpid(pid, status, 0) < 0)
        return errno;

    ssize_t size = pread(output, buffer_reserve(printed, MAX_ANSWER), MAX_ANSWER, 0);

    if (size < 0)
        return errno;
    printed->size = (size_t)size;
    return 0;
}

struct error *credential_helper_ask(const char *name, const char *action, const char *input,
                                    json_t **answer)
{
    AUTO_FREE char *program = xasprintf("docker-credential-%s", name);
    AUTO_BUFFER struct buffer printed = {0};
    int status = 0;
    int failure = strchr(name, '/')
                      ? ENOENT
                      : run((char *[]){program, (char *)action, NULL}, input, &printed, &status);

    *answer = NULL;
    if (failure)
        return error_new(ERROR_INTERNAL, "%s cannot be run from the daemon's PATH: %s", program,
                         strerror(failure));
    if (status != 0 && printed.size > 0 &&
        memmem(printed.data, printed.size, NOT_FOUND, strlen(NOT_FOUND)))
        return NULL;

    json_auto_t *parsed = reply_parse(buffer_bytes(&printed));

    if (status != 0 || !json_is_object(parsed))
        return error_new(ERROR_INTERNAL, "`%s %s` failed", program, action);
    *answer = TAKE(parsed);
    return NULL;
}
