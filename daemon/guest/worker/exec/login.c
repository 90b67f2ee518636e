#include "daemon/guest/worker/exec/login.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/ipc/mode.h"
#include "daemon/guest/system/variables.h"
#include "daemon/guest/worker/exec/defaults.h"
#include "daemon/guest/worker/exec/launch.h"
#include "daemon/guest/worker/exec/search_path.h"
#include "daemon/guest/worker/exec/shell.h"

#define MAX_VARIABLES_SIZE (WORKER_MAX_PACKET - 1)
#define TOO_MANY "the login shell's variables are too large"
#define EXITED "the login shell exited in its start-up files"

/* What a shell sets for itself alone. */
static bool is_noise(const char *variable)
{
    static const char *const names[] = {"SHLVL", "_", "PWD", "OLDPWD"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (variables_match(variable, names[i]))
            return true;
    return false;
}

int login_variables_main(void)
{
    AUTO_BUFFER struct buffer answer = {0};

    for (char **variable = environ; *variable; variable++)
        if (!is_noise(*variable))
            message_put_string(&answer, FIELD_VARIABLE, *variable);
    /* Last, to show that the answer is whole. */
    message_put_number(&answer, FIELD_VERSION, GUEST_VERSION);
    return descriptor_write_all(LOGIN_ANSWER_FD, buffer_bytes(&answer)) ? EXIT_SUCCESS
                                                                        : EXIT_FAILURE;
}

int login_path_main(void)
{
    AUTO_FREE char *path = search_path_merge(getenv("PATH"), getenv(LOGIN_KEPT_PATH));

    return puts(path) < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int login_run_main(char **arguments)
{
    fcntl(LOGIN_PROGRAM_FD, F_SETFD, FD_CLOEXEC);
    fcntl(LOGIN_ANSWER_FD, F_SETFD, FD_CLOEXEC);

    int error = launch_replace(arguments[0], arguments, environ);
    descriptor_write_all(LOGIN_ANSWER_FD, (struct bytes){(const uint8_t *)&error, sizeof(error)});
    return EXIT_FAILURE;
}

static void reply_with_variables(struct work *work, struct bytes login)
{
    AUTO_BUFFER struct buffer both = {0};
    AUTO_FREE char *merged = search_path_merge(variables_find_in_message(login, "PATH"),
                                               variables_find_in_message(work->request, "PATH"));
    AUTO_FREE char *path = xasprintf("PATH=%s", merged);

    buffer_append(&both, work->request.data, work->request.size);
    buffer_append(&both, login.data, login.size);

    AUTO_FREE char **variables =
        variables_collect(buffer_bytes(&both), (const char *[]){path, NULL});
    for (char **variable = variables; *variable; variable++)
        if (!defaults_include(work->request, *variable))
            message_put_string(&work->reply, FIELD_VARIABLE, *variable);
}

/* Returns what is wrong with the answer, or NULL. */
static const char *take_answer(struct work *work, int file)
{
    AUTO_BUFFER struct buffer answer = {0};

    if (lseek(file, 0, SEEK_SET) < 0 || !descriptor_read_all(file, MAX_VARIABLES_SIZE, &answer))
        return TOO_MANY;
    if (!message_has(buffer_bytes(&answer), FIELD_VERSION))
        return EXITED;
    reply_with_variables(work, buffer_bytes(&answer));
    return work->reply.size > MAX_VARIABLES_SIZE ? TOO_MANY : NULL;
}

static bool run_shell(struct work *work, char *shell, int answer)
{
    AUTO_FREE char **variables = defaults_collect(work->request, (const char *[]){NULL});
    char line[] = "exec " LOGIN_PROGRAM " " MODE_VARIABLES;
    char *arguments[] = {shell, "-l", "-c", line, NULL};
    struct launch launch = {shell,
                            arguments,
                            variables,
                            {[LOGIN_PROGRAM_FD] = work->program, [LOGIN_ANSWER_FD] = answer}};

    return launch_in_workdir(work, &launch);
}

void login_take_variables(struct work *work)
{
    AUTO_FREE char *shell = shell_find_for_login(message_string(work->request, WORKER_FIELD_SHELL),
                                                 variables_find_in_message(work->request, "PATH"));
    if (!shell)
        return;

    AUTO_CLOSE int answer = descriptor_in_memory((struct bytes){0});
    if (answer < 0) {
        failure_set_capacity(&work->reply, errno);
        return;
    }
    if (!run_shell(work, shell, answer))
        return;

    const char *problem = take_answer(work, answer);
    if (problem) {
        buffer_clear(&work->reply);
        message_put_string(&work->reply, FIELD_WARNING, problem);
        work->reports |= REPORT_KILL_REST;
    }
}
