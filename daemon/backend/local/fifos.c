#include "daemon/backend/local/fifos.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/backend/local/host.h"

#define MAX_LAST_WORDS 1024

static const char *const names[] = {"stdin", "stdout", "stderr"};

static int open_stream(const char *folder, int stream, int access)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, names[stream]);

    return open(path, access | O_NONBLOCK | O_CLOEXEC);
}

struct error *fifos_make(const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, names[i]);

        if (mkfifo(path, 0600) < 0)
            return host_error("make", path);
    }
    return NULL;
}

struct error *fifos_take(const char *folder)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        AUTO_CLOSE int fd = open_stream(folder, stream, O_RDWR);

        if (fd < 0 || dup2(fd, stream) < 0)
            return host_error("open the streams in", folder);
    }
    /* This comes last, as closing any descriptor of the file would drop the lock. */
    if (fcntl(STDERR_FILENO, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return host_error("lock the streams in", folder);
    return NULL;
}

int fifos_open_errors(const char *folder)
{
    return open_stream(folder, STDERR_FILENO, O_RDONLY);
}

static struct error *lost(const char *cause, const char *what, const char *words)
{
    struct error *error =
        error_new(ERROR_SANDBOX_LOST, "the sandbox %s%s%s%s; call create to start it again", what,
                  *words ? " (" : "", words, *words ? ")" : "");

    return error_with(error, "cause", json_string(cause));
}

static struct error *died(int errors)
{
    char words[MAX_LAST_WORDS] = {0};
    ssize_t size = read(errors, words, sizeof(words) - 1);

    if (size > 0 && words[size - 1] == '\n')
        words[size - 1] = '\0';
    return lost("died", "has stopped", words);
}

struct error *fifos_connect(struct event_base *base, const char *folder,
                            struct byte_stream **stream)
{
    AUTO_CLOSE int errors = fifos_open_errors(folder);
    AUTO_CLOSE int output = errors < 0 ? -1 : open_stream(folder, STDOUT_FILENO, O_RDONLY);
    AUTO_CLOSE int input = output < 0 ? -1 : open_stream(folder, STDIN_FILENO, O_WRONLY);

    if (input < 0 && errno == ENOENT)
        return lost("removed", "was removed", "");
    if (input < 0)
        return errno == ENXIO ? died(errors) : host_error("open the streams in", folder);
    *stream = byte_stream_new_on_pipes(base, TAKE_FD(input), TAKE_FD(output), TAKE_FD(errors));
    return NULL;
}

/* 0 if nobody holds the lock, and -1 if the holder cannot be named. */
static pid_t find_holder(int errors)
{
    struct flock lock = {.l_type = F_WRLCK};

    if (fcntl(errors, F_GETLK, &lock) < 0)
        return -1;
    if (lock.l_type == F_UNLCK)
        return 0;
    errno = ESRCH;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

/* The holder is the first process of a PID namespace, so it ends only after all the others. */
struct error *fifos_kill_holder(const char *folder)
{
    AUTO_CLOSE int errors = fifos_open_errors(folder);

    if (errors < 0)
        return errno == ENOENT || errno == ENOTDIR ? NULL : host_error("look into", folder);

    pid_t holder = find_holder(errors);
    AUTO_CLOSE int process = holder > 0 ? (int)syscall(SYS_pidfd_open, holder, 0) : -1;

    /* If the lock is still held, the number had not passed to another process. */
    if (find_holder(errors) == 0)
        return NULL;
    if (process < 0 ||
        (syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) < 0 && errno != ESRCH) ||
        poll(&(struct pollfd){process, POLLIN}, 1, -1) < 0)
        return host_error("end the processes of", folder);
    return NULL;
}
