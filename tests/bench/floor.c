/*
 * The least that a command can cost: start it and wait, with no transport and no bookkeeping.
 *
 * Usage: floor COUNT PROGRAM [ARGUMENT]...
 * For each byte of input it runs the program COUNT times, and prints a line of nanoseconds.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long long now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long time_once(char **arguments)
{
    long long start = now();
    pid_t child;
    int status;

    if (posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ) != 0)
        errx(1, "cannot start %s", arguments[0]);
    if (waitpid(child, &status, 0) != child || status != 0)
        errx(1, "%s failed", arguments[0]);
    return now() - start;
}

/* Leaves the commands an empty standard input, as they have in a sandbox. */
static int take_input(void)
{
    int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);

    if (input < 0 || !freopen("/dev/null", "r", stdin))
        err(1, "cannot replace standard input");
    return input;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: floor COUNT PROGRAM [ARGUMENT]...");

    long count = strtol(argv[1], NULL, 10);
    int input = take_input();
    char byte;

    /* Output between two runs would wake the engine, which would compete with the second. */
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    while (read(input, &byte, 1) == 1) {
        for (long i = 0; i < count; i++)
            printf("%lld ", time_once(argv + 2));
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
