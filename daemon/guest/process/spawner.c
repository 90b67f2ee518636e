#include "daemon/guest/process/spawner.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/ipc/mode.h"
#include "daemon/guest/ipc/worker_request.h"
#include "daemon/guest/system/procfs.h"

struct spawner {
    /* Both are opened before any command has run, so what becomes of their paths is no matter. */
    int program;
    int null;
    struct rlimit descriptor_limit;
    uint32_t last_tag;
};

struct spawner *spawner_new(void)
{
    struct spawner *spawner = xcalloc(1, sizeof(*spawner));
    struct rlimit *limit = &spawner->descriptor_limit;

    spawner->program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    if (spawner->program < 0)
        failure_fatal("cannot open /proc/self/exe");
    spawner->null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (spawner->null < 0)
        failure_fatal("cannot open /dev/null");
    getrlimit(RLIMIT_NOFILE, limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit->rlim_max, limit->rlim_max});
    return spawner;
}

static bool place_descriptors(int *fds)
{
    /* First out of the way: one may have the number that another is to get. */
    for (int i = 0; i < WORKER_FD_COUNT; i++)
        if (fds[i] < WORKER_FD_COUNT)
            fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, WORKER_FD_COUNT);
    for (int i = 0; i < WORKER_FD_COUNT; i++)
        if (dup2(fds[i], i) < 0)
            return false;
    return true;
}

static _Noreturn void become_worker(const struct spawner *spawner, int socket, int shared)
{
    int fds[WORKER_FD_COUNT] = {spawner->null,
                                spawner->null,
                                spawner->null,
                                [WORKER_SOCKET_FD] = socket,
                                [WORKER_SHARED_FD] = shared,
                                [WORKER_PROGRAM_FD] = spawner->program};
    char *arguments[] = {MODE_PROGRAM_NAME, MODE_WORKER, NULL};
    char *no_variables[] = {NULL};

    if (place_descriptors(fds)) {
        setrlimit(RLIMIT_NOFILE, &spawner->descriptor_limit);
        procfs_set_own_tag(spawner->last_tag);
        fexecve(WORKER_PROGRAM_FD, arguments, no_variables);
    }
    _exit(1);
}

bool spawner_spawn(struct spawner *spawner, struct spawned *spawned)
{
    AUTO_CLOSE int memory = descriptor_in_memory((struct bytes){0});
    int ends[2];

    if (memory < 0 || ftruncate(memory, sizeof(struct worker_shared)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;

    AUTO_CLOSE int near_end = ends[0];
    AUTO_CLOSE int far_end = ends[1];
    struct worker_shared *shared = worker_shared_map(memory);
    if (!shared)
        return false;

    spawner->last_tag = spawner->last_tag % UINT32_MAX + 1;
    /* Not vfork(): a command could stop the child, and with it PID 1. */
    pid_t pid = fork();
    if (pid == 0)
        become_worker(spawner, far_end, memory);
    if (pid < 0) {
        worker_shared_unmap(shared);
        return false;
    }
    *spawned = (struct spawned){pid, spawner->last_tag, TAKE_FD(near_end), shared};
    return true;
}
