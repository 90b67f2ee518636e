#include "client/sandboxctl/terminal.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <termios.h>
#include <unistd.h>

#include "client/sandboxctl/report.h"

#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80

/* Every signal is blocked while `saved` or `is_raw` changes. */
static struct {
    int changes; /* an eventfd */
    volatile sig_atomic_t wants_raw;
    volatile sig_atomic_t is_raw;
    struct termios saved;
    struct sigaction former[NSIG];
} terminal = {.changes = -1};

struct winsize terminal_size(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct winsize size;
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return size;
    }
    return (struct winsize){DEFAULT_ROWS, DEFAULT_COLUMNS};
}

static sigset_t block_signals(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    return before;
}

/* The settings are then another job's. A terminal that is not the controlling one has no jobs. */
static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void leave_raw_mode(void)
{
    if (terminal.is_raw && !in_background())
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal.saved);
    terminal.is_raw = false;
}

static bool enter_raw_mode(void)
{
    if (!terminal.is_raw && tcgetattr(STDIN_FILENO, &terminal.saved) < 0)
        return false;
    struct termios raw = terminal.saved;
    cfmakeraw(&raw);
    terminal.is_raw = true;
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void terminal_restore(void)
{
    int cause = errno;
    sigset_t before = block_signals();
    terminal.wants_raw = false;
    leave_raw_mode();
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = cause;
}

static void on_change(int number)
{
    (void)number;
    int cause = errno;
    eventfd_write(terminal.changes, 1);
    errno = cause;
}

/* The signal is blocked here, so its former action follows on return. */
static void on_end(int number)
{
    terminal_restore();
    sigaction(number, &terminal.former[number], NULL);
    raise(number);
}

static void on_stop(int number)
{
    int cause = errno;
    struct sigaction own;
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, number);

    leave_raw_mode();
    sigaction(number, &terminal.former[number], &own);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigaction(number, &own, NULL);
    /* An orphaned process group is not stopped, and so gets no SIGCONT. */
    on_change(number);
    errno = cause;
}

static sighandler_t handler_for(int number)
{
    switch (number) {
    case SIGWINCH:
    case SIGCONT:
        return on_change;
    case SIGTSTP:
        return on_stop;
    case SIGCHLD: /* harmless */
    case SIGURG:
    case SIGTTIN: /* these stop only a job in the background */
    case SIGTTOU:
        return NULL;
    default:
        return on_end;
    }
}

/* The kernel and the C library refuse the signals that are theirs. */
static void catch_signal(int number)
{
    struct sigaction action = {.sa_handler = handler_for(number)};
    if (!action.sa_handler || sigaction(number, NULL, &terminal.former[number]) < 0)
        return;
    sigfillset(&action.sa_mask);
    if (action.sa_handler == on_change || terminal.former[number].sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

int terminal_open(bool raw)
{
    terminal.changes = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    if (terminal.changes < 0)
        return report_failure("cannot watch the terminal: %s", strerror(errno));
    terminal.wants_raw = raw;
    for (int number = 1; number < NSIG; number++)
        catch_signal(number);
    return 0;
}

int terminal_fd(void)
{
    return terminal.changes;
}

static int refuse_raw_mode(void)
{
    terminal_restore();
    return report_failure("cannot put the terminal in raw mode: %s", strerror(errno));
}

int terminal_update(void)
{
    eventfd_t count;
    if (eventfd_read(terminal.changes, &count) < 0 || !terminal.wants_raw)
        return 0;
    /* This waits for the foreground where a signal can still end it. SIGCONT leads here again. */
    if (in_background() && tcdrain(STDIN_FILENO) < 0)
        return errno == EINTR ? 0 : refuse_raw_mode();

    sigset_t before = block_signals();
    bool failed = terminal.wants_raw && !in_background() && !enter_raw_mode();
    sigprocmask(SIG_SETMASK, &before, NULL);
    return failed ? refuse_raw_mode() : 0;
}
