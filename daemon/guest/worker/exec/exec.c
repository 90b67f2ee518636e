#include "daemon/guest/worker/exec/exec.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/ipc/mode.h"
#include "daemon/guest/system/variables.h"
#include "daemon/guest/worker/exec/defaults.h"
#include "daemon/guest/worker/exec/launch.h"
#include "daemon/guest/worker/exec/login.h"
#include "daemon/guest/worker/exec/session_script.h"
#include "daemon/guest/worker/exec/session_shell.h"
#include "daemon/guest/worker/exec/shell.h"
#include "daemon/guest/worker/files/path.h"

/* Linux refuses an argument of 128 KiB. A longer command is read from a file, which it closes. */
#define LONGEST_ARGUMENT ((size_t)128 << 10)
#define LONGEST_INLINE_COMMAND ((size_t)120 << 10)
#define SCRIPT_FD 9
#define READ_SCRIPT ". /proc/self/fd/9"
#define CLOSE_SCRIPT "exec 9<&-; "

/*
 * A login shell reads its start-up files with /dev/null as its standard streams. Its first line
 * then takes the real ones, and brings back the entries that PATH has lost.
 */
#define LOGIN_STREAMS_FD 5
#define TAKE_STREAMS "exec <&5 >&6 2>&7 5<&- 6>&- 7>&-; "
#define MEND_PATH                                                                   \
    LOGIN_KEPT_PATH "=$(" LOGIN_PROGRAM " " MODE_PATH ") && PATH=$" LOGIN_KEPT_PATH \
                    "; unset " LOGIN_KEPT_PATH "; "
#define LOGIN_BEFORE_COMMAND TAKE_STREAMS MEND_PATH "exec 8<&-\n"
#define LOGIN_BEFORE_ARGUMENTS TAKE_STREAMS MEND_PATH "exec " LOGIN_PROGRAM " " MODE_RUN " \"$@\""

/* What is to be started, and the memory and the files that this takes. */
struct invocation {
    const char *command; /* NULL for ARGUMENTs */
    bool login;
    bool in_session;
    char *shell; /* NULL if none is needed */
    char *line;  /* for the shell's -c */
    struct buffer arguments;
    int script;
    int answer;
};

static void invocation_clear(struct invocation *invocation)
{
    free(invocation->shell);
    free(invocation->line);
    buffer_clear(&invocation->arguments);
    memory_close_at(&invocation->script);
    memory_close_at(&invocation->answer);
}

static void add_argument(struct invocation *invocation, const char *argument)
{
    buffer_append(&invocation->arguments, &argument, sizeof(argument));
}

static int open_script(const char *command)
{
    AUTO_CLOSE int fd = descriptor_in_memory((struct bytes){0});

    return fd >= 0 && descriptor_write_text(fd, CLOSE_SCRIPT) && descriptor_write_text(fd, command)
               ? TAKE_FD(fd)
               : -1;
}

/* False, with errno, on failure. */
static bool compose_line(const struct work *work, struct invocation *invocation)
{
    const char *command = invocation->command;

    if (!command && (invocation->answer = descriptor_in_memory((struct bytes){0})) < 0)
        return false;
    if (invocation->in_session) {
        invocation->line = session_script_run();
        return (invocation->script = session_shell_open_script(work)) >= 0;
    }
    if (!command) {
        invocation->line = xstrdup(LOGIN_BEFORE_ARGUMENTS);
        return true;
    }

    bool fits = strlen(command) <= LONGEST_INLINE_COMMAND;
    invocation->line = xasprintf("%s%s", invocation->login ? LOGIN_BEFORE_COMMAND : "",
                                 fits ? command : READ_SCRIPT);
    return fits || (invocation->script = open_script(command)) >= 0;
}

static bool add_shell(struct work *work, struct invocation *invocation, const char *search_path)
{
    invocation->shell = shell_find(search_path);
    if (!invocation->shell) {
        failure_set(&work->reply, FAILURE_UNSUPPORTED,
                    "this sandbox has neither bash nor sh, which `%s` needs; use %s",
                    invocation->command ? "command" : "login",
                    invocation->command ? "`argv`" : "`argv` alone");
        return false;
    }
    if (!compose_line(work, invocation)) {
        failure_set_capacity(&work->reply, errno);
        return false;
    }
    add_argument(invocation, invocation->shell);
    if (invocation->login)
        add_argument(invocation, "-l");
    add_argument(invocation, "-c");
    /* So that a command that starts with a dash is not taken for an option. */
    if (invocation->line[0] == '-' || invocation->line[0] == '+')
        add_argument(invocation, "--");
    add_argument(invocation, invocation->line);
    if (!invocation->command)
        add_argument(invocation, invocation->shell);
    return true;
}

static bool compose(struct work *work, struct invocation *invocation, const char *search_path)
{
    struct bytes cursor = work->request;

    if (!invocation->command && !message_string(work->request, FIELD_ARGUMENT)) {
        failure_set(&work->reply, FAILURE_INTERNAL, "the sandbox was given no command to run");
        return false;
    }
    if ((invocation->command || invocation->login || invocation->in_session) &&
        !add_shell(work, invocation, search_path))
        return false;
    for (const char *argument; (argument = message_next_string(&cursor, FIELD_ARGUMENT));)
        add_argument(invocation, argument);
    add_argument(invocation, NULL);
    return true;
}

static void place_descriptors(const struct work *work, const struct invocation *invocation,
                              int *fds)
{
    const int *given = work->streams;
    int *streams = invocation->login ? fds + LOGIN_STREAMS_FD : fds;

    streams[STDIN_FILENO] = given[STDIN_FILENO] >= 0 ? given[STDIN_FILENO] : work->null;
    streams[STDOUT_FILENO] = given[STDOUT_FILENO];
    streams[STDERR_FILENO] = given[given[STDERR_FILENO] >= 0 ? STDERR_FILENO : STDOUT_FILENO];
    if (invocation->login || invocation->answer >= 0)
        fds[LOGIN_PROGRAM_FD] = work->program;
    if (invocation->script >= 0)
        fds[invocation->in_session ? SESSION_SCRIPT_FD : SCRIPT_FD] = invocation->script;
    if (invocation->in_session)
        fds[SESSION_ANSWER_FD] =
            given[WORKER_STATE_FILE] >= 0 ? given[WORKER_STATE_FILE] : work->null;
    if (invocation->answer >= 0)
        fds[LOGIN_ANSWER_FD] = invocation->answer;
}

/* Once only the command holds its input, PID 1 can tell when it stops reading. */
static bool run_and_report_start(struct work *work, const struct launch *launch)
{
    if (!launch_start(work, launch))
        return false;
    memory_close_at(&work->streams[STDIN_FILENO]);
    worker_report_send(work->socket, REPORT_STARTED, (struct bytes){0});
    /* PID 1 holds these open too, so closing them early wakes nobody. */
    memory_close_at(&work->streams[STDOUT_FILENO]);
    memory_close_at(&work->streams[STDERR_FILENO]);
    launch_wait(work->shared);
    return true;
}

static void check_start(struct work *work, const struct invocation *invocation)
{
    int error = work->shared->start_error;

    if (invocation->shell && error == E2BIG)
        failure_set_too_large(
            &work->reply, LONGEST_ARGUMENT,
            "the variables and arguments are more than a program can be given; put large "
            "values in a file");
    else if (invocation->shell && error == ENOMEM)
        failure_set_capacity(&work->reply, error);
    else if (invocation->shell && error)
        failure_set(&work->reply, FAILURE_UNSUPPORTED, "cannot run the shell %s (%s); use `argv`",
                    invocation->shell, strerror(error));
    else if (invocation->answer >= 0 &&
             pread(invocation->answer, &error, sizeof(error), 0) == sizeof(error))
        work->shared->start_error = error;
}

static void run(struct work *work, const struct invocation *invocation, char **variables)
{
    char *const *arguments = (char *const *)invocation->arguments.data;
    struct launch launch = {arguments[0], arguments, variables};
    bool reports_start =
        work->streams[STDIN_FILENO] >= 0 || message_has(work->request, WORKER_FIELD_REPORT_START);

    place_descriptors(work, invocation, launch.fds);
    if (reports_start ? run_and_report_start(work, &launch) : launch_run(work, &launch))
        check_start(work, invocation);
}

/* Returns the folder's path, or NULL with a failure in the reply. */
static char *enter_folder(struct work *work, bool in_session)
{
    if (in_session && !message_has(work->request, FIELD_CWD))
        return session_shell_enter_folder(work);

    AUTO_FREE char *folder = path_of_folder_in_request(work->request, FIELD_CWD);
    if (chdir(folder) == 0)
        return TAKE(folder);
    failure_set_file(&work->reply, "enter", folder, errno, NULL);
    return NULL;
}

void exec_command(struct work *work)
{
    __attribute__((cleanup(invocation_clear))) struct invocation invocation = {
        .command = message_string(work->request, FIELD_COMMAND),
        .login = message_has(work->request, FIELD_LOGIN),
        .in_session = message_has(work->request, SESSION_STATE),
        .script = -1,
        .answer = -1,
    };
    const char *search_path = variables_find_in_message(work->request, "PATH");
    AUTO_FREE char *folder = enter_folder(work, invocation.in_session);

    if (!folder || !compose(work, &invocation, search_path))
        return;

    AUTO_FREE char *pwd = xasprintf("PWD=%s", folder);
    AUTO_FREE char *kept_path =
        invocation.login ? xasprintf(LOGIN_KEPT_PATH "=%s", search_path ? search_path : "") : NULL;
    AUTO_FREE char **variables =
        defaults_collect(work->request, (const char *[]){pwd, kept_path, NULL});
    if (invocation.in_session)
        session_script_filter_variables(variables);
    run(work, &invocation, variables);
}
