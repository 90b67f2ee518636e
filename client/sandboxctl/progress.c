#include "client/sandboxctl/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "protocol/memory.h"

#define ERASE_LINE "\r\033[K"
#define FULL_BAR "========================"
#define BAR_WIDTH ((int)sizeof(FULL_BAR) - 1)

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static double mebibytes(json_int_t bytes)
{
    return (double)bytes / (1 << 20);
}

/* A file may grow while it is copied, and a sandbox may lie about its size. */
static char *describe_share(const struct progress *progress)
{
    json_int_t total = MAX(progress->total, progress->bytes);
    double share = (double)progress->bytes / (double)total;
    return xasprintf("[%-*.*s] %3d%%  %.1f of %.1f MiB", BAR_WIDTH, (int)(share * BAR_WIDTH),
                     FULL_BAR, (int)(share * 100), mebibytes(progress->bytes), mebibytes(total));
}

static char *describe(const struct progress *progress)
{
    AUTO_FREE char *amount = progress->total > 0
                                 ? describe_share(progress)
                                 : xasprintf("%.1f MiB", mebibytes(progress->bytes));
    return progress->files > 0 ? xasprintf("%lld files, %s", progress->files, amount)
                               : TAKE(amount);
}

void progress_show(struct progress *progress)
{
    int64_t now = now_ms();
    if (now < progress->due_ms)
        return;
    progress->due_ms = now + PROGRESS_INTERVAL_MS;

    struct winsize window;
    progress->shown = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0;
    if (!progress->shown)
        return;

    /* A line that wraps could not be erased. A window of unknown width gets it all. */
    AUTO_FREE char *line = describe(progress);
    fprintf(stderr, ERASE_LINE "%.*s", window.ws_col - 1, line);
}

void progress_hide(struct progress *progress)
{
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
    progress->shown = false;
}

json_t *progress_to_json(const struct progress *progress)
{
    return xcheck(json_pack("{sI sI sI sI sI}", "files", progress->files, "folders",
                            progress->folders, "links", progress->links, "bytes", progress->bytes,
                            "skipped", progress->skipped));
}
