#include "client/sandboxctl/copy/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "protocol/memory.h"

#define ERASE_LINE "\r\033[K"

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void progress_show(struct progress *progress)
{
    int64_t now = now_ms();
    if (now < progress->due_ms)
        return;
    progress->due_ms = now + PROGRESS_INTERVAL_MS;
    progress->shown = isatty(STDERR_FILENO);
    if (progress->shown)
        fprintf(stderr, ERASE_LINE "%lld files, %.1f MiB", progress->files,
                (double)progress->bytes / (1 << 20));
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
