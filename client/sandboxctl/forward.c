/*
 * Each connection gets a process, with a client of its own. So one that reads slowly holds up no
 * other, and the port outlasts a restart of the gateway or the daemon.
 */
#include "client/sandboxctl/forward.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/sandboxctl/relay.h"
#include "client/sandboxctl/report.h"

/* More wait in the backlog. */
#define MAX_CONNECTIONS 128

int forward_listen(uint16_t *port, int *listener)
{
    struct sockaddr_in address = {AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        return report_failure("cannot listen on 127.0.0.1:%u: %s", *port, strerror(errno));
    *port = ntohs(address.sin_port);
    *listener = TAKE_FD(fd);
    return 0;
}

/* Until the call has ended well, to close resets it: a cut stream must not look whole. */
static void join(struct invocation *invocation, int fd, const json_t *params)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    struct endpoint local = {fd, "a local connection"};
    struct relay relay = {"connect", params, local, local, .passes_end_on = true};
    json_auto_t *result = NULL;
    if (!command_learn_features(invocation) && !relay_run(invocation, &relay, &result))
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
}

static size_t count_ended(bool waits)
{
    size_t count = 0;
    while (waitpid(-1, NULL, waits && count == 0 ? 0 : WNOHANG) > 0)
        count++;
    return count;
}

int forward_serve(struct invocation *invocation, int listener, const json_t *params)
{
    sandboxd_close(TAKE(invocation->client));
    json_decref(TAKE(invocation->status));
    signal(SIGCHLD, SIG_DFL);

    pid_t parent = getpid();
    for (size_t running = 0;; running -= count_ended(running == MAX_CONNECTIONS)) {
        AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0 && (errno == ECONNABORTED || errno == EINTR))
            continue;
        if (fd < 0)
            return report_failure("cannot accept a connection: %s", strerror(errno));

        pid_t child = fork();
        if (child == 0) {
            close(listener);
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
                join(invocation, fd, params);
            _exit(0);
        }
        if (child < 0)
            report_note("cannot serve a connection: %s", strerror(errno));
        running += child > 0;
    }
}
