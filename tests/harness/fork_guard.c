/*
 * Linked into the sanitized daemon alone. libc's malloc() takes its locks around a fork(), but that
 * of GCC 12's ASan does not: if another thread holds one, the child hangs at its first allocation.
 * So a fork waits until the other threads have ended, or are all asleep, as in a slow system call.
 */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "protocol/memory.h"

/* In rounds of a millisecond. One that sleeps may wake during the fork, so its end is better. */
#define ROUNDS_FOR_SLEEPERS 50
#define MAX_ROUNDS 5000

static bool is_running(int tasks, const char *id)
{
    AUTO_FREE char *path = xasprintf("%s/stat", id);
    AUTO_CLOSE int file = openat(tasks, path, O_RDONLY | O_CLOEXEC);
    char line[128] = "";

    return file >= 0 && read(file, line, sizeof(line) - 1) > 0 && strstr(line, ") R ");
}

static bool has_other_thread(bool only_running)
{
    DIR *tasks = opendir("/proc/self/task");
    bool found = false;

    if (!tasks)
        return false;
    for (const struct dirent *task; !found && (task = readdir(tasks));)
        found = *task->d_name != '.' && strtol(task->d_name, NULL, 10) != gettid() &&
                (!only_running || is_running(dirfd(tasks), task->d_name));
    closedir(tasks);
    return found;
}

static void await_threads(void)
{
    for (int round = 0; round < MAX_ROUNDS && has_other_thread(round >= ROUNDS_FOR_SLEEPERS);
         round++)
        usleep(1000);
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(await_threads, NULL, NULL);
}
