#include "daemon/guest/io/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "daemon/guest/base/failure.h"

/* The host has only a few thousand, for all its containers. */
#define MAX_TERMINALS 64
#define FIRST_EOF_INTERVAL MILLISECOND
#define LONGEST_EOF_INTERVAL (200 * MILLISECOND)
/* A terminal that collects lines drops whatever comes after this many bytes of one. */
#define LONGEST_LINE 4095
/* The time that a new program gets to turn that off, before a line is handed over in parts. */
#define SETTLING_TIME (500 * MILLISECOND)

struct terminal {
    struct loop *loop;
    int master;
    int slave;
    struct timer eof;
    uint64_t eof_interval;
    uint64_t opened;
    size_t line_size; /* no less than the terminal may hold of an unfinished line */
};

bool terminal_is_wanted(struct bytes request)
{
    return message_has(request, FIELD_ROWS);
}

static bool has_unread_input(const struct terminal *terminal)
{
    struct pollfd unread = {terminal->slave, POLLIN};

    return poll(&unread, 1, 0) != 0;
}

static bool ends_line(const struct termios *modes, uint8_t byte)
{
    if (byte == '\r')
        return (modes->c_iflag & (ICRNL | IGNCR)) == ICRNL;
    return byte == '\n' && !(modes->c_iflag & INLCR);
}

/* Whether the line is sure to hold something after `byte`, and nothing is left pending. */
static bool is_plain(const struct termios *modes, uint8_t byte)
{
    static const int keys[] = {VEOF,  VEOL,     VEOL2,  VERASE, VINTR, VKILL,  VLNEXT,
                               VQUIT, VREPRINT, VSTART, VSTOP,  VSUSP, VWERASE};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (byte == modes->c_cc[keys[i]] && byte != _POSIX_VDISABLE)
            return false;
    return byte != '\r' && byte != '\n';
}

/* Moves `line_size` over `data`, up to a byte that would fill the line. Returns that offset. */
static size_t measure(const struct termios *modes, struct bytes data, size_t *line_size)
{
    for (size_t i = 0; i < data.size; i++) {
        if (*line_size >= LONGEST_LINE - 1 && is_plain(modes, data.data[i]))
            return i;
        *line_size = ends_line(modes, data.data[i]) ? 0 : *line_size + 1;
    }
    return data.size;
}

/*
 * After other text, the EOF character only hands that text over. A program that does not read by
 * lines would get it as input, so this waits until all that came before is read: the program's
 * modes are then the ones that count.
 */
static ssize_t hand_over_line(struct terminal *terminal, const struct termios *modes, uint8_t last)
{
    bool by_lines = (modes->c_lflag & ICANON) && modes->c_cc[VEOF] != _POSIX_VDISABLE;
    uint8_t keys[] = {last, modes->c_cc[VEOF]};

    if (has_unread_input(terminal) || (by_lines && loop_now() < terminal->opened + SETTLING_TIME)) {
        errno = EBUSY;
        return -1;
    }
    if (write(terminal->master, keys, by_lines ? 2 : 1) < 0)
        return -1;
    terminal->line_size = 0;
    return 1;
}

ssize_t terminal_type(struct terminal *terminal, struct bytes data)
{
    size_t line_size = terminal->line_size;
    struct termios modes;

    if (tcgetattr(terminal->slave, &modes) < 0)
        return -1;

    /* The terminal takes little at a time, so there is no use in measuring much. */
    size_t room =
        measure(&modes, (struct bytes){data.data, MIN(data.size, LONGEST_LINE)}, &line_size);
    if (room == 0)
        return hand_over_line(terminal, &modes, data.data[0]);

    ssize_t size = write(terminal->master, data.data, room);
    if (size > 0)
        measure(&modes, (struct bytes){data.data, (size_t)size}, &terminal->line_size);
    return size;
}

/*
 * Unlike a pipe's end, an EOF character serves one read, and is lost if a line editor changes the
 * mode before reading it. So another is typed whenever nothing is left to read.
 */
static void type_eof(void *context)
{
    struct terminal *terminal = context;
    struct termios modes;

    if (!has_unread_input(terminal) && tcgetattr(terminal->slave, &modes) == 0 &&
        modes.c_cc[VEOF] != _POSIX_VDISABLE && write(terminal->master, &modes.c_cc[VEOF], 1) < 0 &&
        errno != EAGAIN)
        return;
    loop_set_timer(terminal->loop, &terminal->eof, loop_now() + terminal->eof_interval);
    terminal->eof_interval = MIN(2 * terminal->eof_interval, LONGEST_EOF_INTERVAL);
}

void terminal_end_input(struct terminal *terminal)
{
    type_eof(terminal);
}

/* A sandbox numbers its terminals itself, lowest first, so the number is also a count. */
static bool open_ends(struct terminal *terminal)
{
    unsigned number;

    terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (terminal->master < 0 || unlockpt(terminal->master) < 0 ||
        ioctl(terminal->master, TIOCGPTN, &number) < 0)
        return false;
    if (number >= MAX_TERMINALS) {
        errno = ENOSPC;
        return false;
    }

    AUTO_FREE char *path = xasprintf("/dev/pts/%u", number);
    terminal->slave = open(path, O_RDWR | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    return terminal->slave >= 0;
}

/* So that erasing takes back a whole character. */
static bool expect_utf8(const struct terminal *terminal)
{
    struct termios modes;

    if (tcgetattr(terminal->slave, &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    return tcsetattr(terminal->slave, TCSANOW, &modes) == 0;
}

static void explain(struct buffer *failure, int error)
{
    if (error == ENOSPC)
        failure_set(failure, FAILURE_CAPACITY,
                    "the sandbox has its %d terminals, or the host has no more; end a command "
                    "that has one",
                    MAX_TERMINALS);
    else if (error == EMFILE || error == ENFILE || error == ENOMEM)
        failure_set_capacity(failure, error);
    else
        failure_set(failure, FAILURE_UNSUPPORTED,
                    "this sandbox cannot open a terminal (%s); leave `tty` out", strerror(error));
}

struct terminal *terminal_new(struct loop *loop, struct bytes request,
                              struct worker_request *worker_request, struct buffer *failure)
{
    struct terminal *terminal = xmalloc(sizeof(*terminal));

    *terminal =
        (struct terminal){loop, -1, -1, {type_eof, terminal}, FIRST_EOF_INTERVAL, loop_now()};
    if (!open_ends(terminal) || !expect_utf8(terminal)) {
        explain(failure, errno);
        terminal_free(terminal);
        return NULL;
    }
    terminal_resize(terminal, (uint16_t)message_number(request, FIELD_ROWS, 0),
                    (uint16_t)message_number(request, FIELD_COLUMNS, 0));
    message_put_string(&worker_request->message, FIELD_DEFAULT, "TERM=xterm");
    return terminal;
}

void terminal_free(struct terminal *terminal)
{
    if (!terminal)
        return;
    loop_stop_timer(&terminal->eof);
    memory_close_at(&terminal->slave);
    memory_close_at(&terminal->master);
    free(terminal);
}

bool terminal_connect(const struct terminal *terminal, int *guest_end, int *far_end)
{
    *guest_end = fcntl(terminal->master, F_DUPFD_CLOEXEC, 0);
    *far_end = fcntl(terminal->slave, F_DUPFD_CLOEXEC, 0);
    return *guest_end >= 0 && *far_end >= 0;
}

void terminal_hand_over(const struct worker_request *worker_request)
{
    struct bytes message = buffer_bytes(&worker_request->message);
    int slave = worker_request->streams[STDOUT_FILENO];
    struct bytes identity;

    if (!terminal_is_wanted(message) ||
        !message_next_bytes(&message, WORKER_FIELD_IDENTITY, &identity))
        return;
    /* Without CAP_CHOWN it is opened to all, as the pipes are, or /dev/stdout would not work. */
    if (fchown(slave, (uid_t)message_number(identity, WORKER_FIELD_UID, getuid()), (gid_t)-1) < 0)
        fchmod(slave, 0666);
}

void terminal_resize(struct terminal *terminal, uint16_t rows, uint16_t columns)
{
    struct winsize size = {.ws_row = rows, .ws_col = columns};

    ioctl(terminal->master, TIOCSWINSZ, &size);
}
