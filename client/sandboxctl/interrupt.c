#include "client/sandboxctl/interrupt.h"

#include <signal.h>
#include <unistd.h>

/* Not a signalfd, because the signal must also break a write to a pipe that nobody reads. */
static volatile sig_atomic_t received;

/* The alarm repeats, which wakes a system call that began just after the flag was checked. */
static void on_signal(int number)
{
    (void)number;
    received = true;
    alarm(1);
}

void interrupt_catch(void)
{
    if (received)
        return;
    struct sigaction always = {.sa_handler = on_signal};
    struct sigaction once = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGALRM, &always, NULL);
    sigaction(SIGTERM, &always, NULL);
    sigaction(SIGINT, &once, NULL);

    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* under nohup */
        sigaction(SIGHUP, &always, NULL);
}

bool interrupt_received(void)
{
    return received;
}
