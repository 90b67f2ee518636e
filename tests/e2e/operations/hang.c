/* Preloaded into a daemon, makes chosen calls into libc hang. See test_blocking.py. */
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* Waits for as long as the file $HANG holds `name`, and adds a byte to $HUNG if it does. */
static void hang(const char *name)
{
    for (int turn = 0;; turn++) {
        char wanted[256] = {0};
        int fd = NEXT(open)(getenv("HANG"), O_RDONLY | O_CLOEXEC);
        ssize_t size = read(fd, wanted, sizeof(wanted) - 1);

        close(fd);
        if (size <= 0 || strcmp(wanted, name) != 0)
            return;
        if (turn == 0) {
            fd = NEXT(open)(getenv("HUNG"), O_WRONLY | O_APPEND | O_CLOEXEC);
            dprintf(fd, ".");
            close(fd);
        }
        usleep(10000);
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int open(const char *path, int flags, ...)
{
    va_list more;

    va_start(more, flags);
    mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0;
    va_end(more);
    hang(path);
    return NEXT(open)(path, flags, mode);
}

int stat(const char *path, struct stat *status)
{
    hang(path);
    return NEXT(stat)(path, status);
}

int lstat(const char *path, struct stat *status)
{
    hang(path);
    return NEXT(lstat)(path, status);
}

int access(const char *path, int mode)
{
    hang(path);
    return NEXT(access)(path, mode);
}

/* Stands for one of libc's own locks, such as malloc's, which fork() frees in the child. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void free_lock(void)
{
    pthread_mutex_init(&lock, NULL);
}

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    if (strcmp(host, "slow.test") != 0)
        return NEXT(getaddrinfo)(host, service, hints, found);
    pthread_atfork(NULL, NULL, free_lock);
    pthread_mutex_lock(&lock);
    hang(host);
    pthread_mutex_unlock(&lock);
    return EAI_NONAME;
}

int fexecve(int program, char *const words[], char *const variables[])
{
    pthread_mutex_lock(&lock);
    return NEXT(fexecve)(program, words, variables);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
