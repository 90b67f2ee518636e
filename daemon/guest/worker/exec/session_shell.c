#include "daemon/guest/worker/exec/session_shell.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/system/variables.h"
#include "daemon/guest/worker/exec/defaults.h"
#include "daemon/guest/worker/exec/launch.h"
#include "daemon/guest/worker/exec/login.h"
#include "daemon/guest/worker/exec/session_loans.h"
#include "daemon/guest/worker/exec/session_script.h"
#include "daemon/guest/worker/exec/shell.h"
#include "daemon/guest/worker/files/path.h"

/* It would mean this worker's own, and not the shell's. */
#define OWN_FOLDER "/proc/self/cwd"

static void run_first_shell(struct work *work, char *shell, const char *search_path)
{
    AUTO_FREE char *kept_path = xasprintf(LOGIN_KEPT_PATH "=%s", search_path ? search_path : "");
    AUTO_FREE char *lent = loans_list_first(work->request);
    AUTO_FREE char **variables = defaults_collect(work->request, (const char *[]){kept_path, NULL});
    AUTO_FREE char *script = session_script_start();
    char *workdir = (char *)message_string(work->request, FIELD_WORKDIR);
    char *options = message_has(work->request, FIELD_LOGIN) ? "-lc" : "-c";
    char *arguments[] = {shell, options, script, shell, workdir, lent, NULL};
    struct launch launch = {shell,
                            arguments,
                            variables,
                            {[SESSION_ANSWER_FD] = work->streams[WORKER_STATE_FILE],
                             [LOGIN_PROGRAM_FD] = work->program}};

    launch_in_workdir(work, &launch);
}

void session_shell_start(struct work *work)
{
    const char *search_path = variables_find_in_message(work->request, "PATH");
    AUTO_FREE char *shell = shell_find(search_path);

    if (shell && strcmp(strrchr(shell, '/'), "/bash") == 0)
        run_first_shell(work, shell, search_path);
    else
        failure_set(&work->reply, FAILURE_UNSUPPORTED,
                    "this sandbox has no bash, which `session` needs; leave it out, and pass "
                    "`cwd` and `env` with each call");
}

/* PID 1 keeps only a state that parses. */
static struct session_state state_in(struct bytes request)
{
    struct session_state state = {"", "", "", ""};
    struct bytes text;

    if (message_next_bytes(&request, SESSION_STATE, &text))
        session_state_parse(text, &state);
    return state;
}

/*
 * Goes where a live shell would be whose folder was removed: `cd` leads out of there, and a
 * relative path can do no harm.
 */
static bool enter_removed_folder(const char *parent)
{
    AUTO_FREE char *folder = xasprintf("%s/.sandboxd-XXXXXX", parent);

    if (!mkdtemp(folder))
        return false;

    bool entered = chdir(folder) == 0;
    return rmdir(folder) == 0 && entered;
}

/* The same where the parent is gone too, so that `..` leads to no other folder. */
static bool enter_removed_parent(void)
{
    char parent[] = "/tmp/.sandboxd-XXXXXX";

    if (!mkdtemp(parent))
        return false;

    bool entered = enter_removed_folder(parent);
    rmdir(parent);
    return entered;
}

char *session_shell_enter_folder(struct work *work)
{
    const char *line = state_in(work->request).folder;
    AUTO_FREE char *folder = xstrndup(line, *line ? strlen(line) - 1 : 0);
    bool is_known = *folder == '/' && strncmp(folder, OWN_FOLDER, strlen(OWN_FOLDER)) != 0;

    if (is_known && chdir(folder) == 0)
        return TAKE(folder);

    int error = is_known ? errno : ENOENT;
    AUTO_FREE char *parent = is_known ? path_parent(folder) : NULL;
    if ((parent && enter_removed_folder(parent)) || enter_removed_parent())
        return TAKE(folder);
    failure_set_file(&work->reply, "enter", folder, error,
                     "the session's folder is gone; pass `cwd` to move it");
    return NULL;
}

int session_shell_open_script(const struct work *work)
{
    struct session_state state = state_in(work->request);
    AUTO_BUFFER struct buffer script = {0};

    session_script_restore(&script, &state, work->request, work->streams[WORKER_STATE_FILE] >= 0);
    return descriptor_in_memory(buffer_bytes(&script));
}
