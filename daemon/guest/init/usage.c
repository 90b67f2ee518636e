#include "daemon/guest/init/usage.h"

#include <stdlib.h>

/* Measuring the disk visits every file. Past this, the answer goes without it. */
#define LONGEST_WAIT (5 * SECOND)

struct usage {
    struct guest *guest;
    struct stream *stream;
    struct disk_user disk;
    struct timer deadline;
    struct buffer result;
};

static void finish(void *context)
{
    AUTO_FREE struct usage *usage = context;

    disk_stop_waiting(&usage->disk);
    loop_stop_timer(&usage->deadline);
    stream_finish(usage->stream, buffer_bytes(&usage->result));
    buffer_clear(&usage->result);
}

static void measure_disk(void *context)
{
    struct usage *usage = context;
    uint64_t used;

    if (!disk_measure(usage->guest->disk, &usage->disk, &used))
        return;
    if (used != UINT64_MAX)
        message_put_number(&usage->result, FIELD_DISK, used);
    finish(usage);
}

static void on_cancel(void *usage, uint64_t grace)
{
    (void)grace;
    finish(usage);
}

void usage_start(struct guest *guest, struct stream *stream, struct buffer *request)
{
    static const struct stream_handler handler = {.cancel = on_cancel};
    struct usage *usage = xmalloc(sizeof(*usage));

    *usage = (struct usage){guest, stream, {measure_disk, usage}, {finish, usage}};
    cgroup_put_usage(guest->cgroup, &usage->result);
    stream_attach(stream, &handler, usage);
    loop_set_timer(guest->loop, &usage->deadline, loop_now() + LONGEST_WAIT);
    if (message_has(buffer_bytes(request), FIELD_BRIEF))
        finish(usage);
    else
        measure_disk(usage);
}
