#include "daemon/guest/ipc/worker_shared.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct slate *slate_map(int fd)
{
    void *memory = mmap(NULL, sizeof(struct slate), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

void slate_unmap(struct slate *slate)
{
    munmap(slate, sizeof(*slate));
}

void slate_wipe(struct slate *slate)
{
    memset(slate, 0, offsetof(struct slate, undo_path));
}

bool slate_enter(struct slate *slate, enum phase phase)
{
    int fresh = PHASE_FRESH;
    int begun = PHASE_BEGUN;

    return atomic_compare_exchange_strong(&slate->phase, &fresh, phase) ||
           atomic_compare_exchange_strong(&slate->phase, &begun, phase);
}

bool slate_has_exit(const struct slate *slate)
{
    return slate->command > 0 && slate->reaped.si_pid == slate->command &&
           slate->reaped.si_code != CLD_TRAPPED;
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

void slate_add_usage(struct slate *slate, const struct rusage *usage)
{
    uint64_t memory = (uint64_t)usage->ru_maxrss << 10;

    slate->cpu += microseconds(usage->ru_utime) + microseconds(usage->ru_stime);
    if (memory > slate->memory)
        slate->memory = memory;
}

void slate_set_undo(struct slate *slate, const char *path, int64_t size)
{
    size_t length = strlen(path);

    slate->must_undo = false;
    if (length >= sizeof(slate->undo_path))
        return; /* no file can be made by that name either */
    memcpy(slate->undo_path, path, length + 1);
    slate->undo_size = size;
    slate->must_undo = true;
}

void slate_clear_undo(struct slate *slate)
{
    slate->must_undo = false;
}

int slate_wait(siginfo_t *child, int options, struct rusage *usage)
{
    if (syscall(SYS_waitid, P_ALL, 0, child, options | WEXITED | __WALL, usage) < 0)
        return -1;
    /* A child can make its parent its tracer, and then stops at each signal until it is let go. */
    if (child->si_pid != 0 && child->si_code == CLD_TRAPPED)
        syscall(SYS_ptrace, PTRACE_DETACH, child->si_pid, 0L,
                child->si_status == SIGTRAP ? 0L : (long)child->si_status);
    return 0;
}
