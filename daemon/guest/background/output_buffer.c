#include "daemon/guest/background/output_buffer.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/guest/base/ring.h"

struct output_buffer {
    struct loop *loop;
    struct output_buffer_options options;
    struct watch pipe;
    struct deferred read_on;
    bool is_terminal;
    bool is_stalled;
    struct ring kept;
    size_t charge;
    uint64_t total;
};

static size_t needed_size(const struct output_buffer *output)
{
    uint64_t needed = output->options.needed(output->options.context, output);

    return (size_t)MIN(output->total - MIN(needed, output->total), output->kept.size);
}

/* False if the pipe may hold more. The last bytes cannot wait, so the ring grows for them. */
static bool take_pending(struct output_buffer *output, bool is_last)
{
    size_t size = pipe_pending(output->pipe.fd, output->is_terminal);
    bool loses_nothing = output->options.needed(output->options.context, output) != UINT64_MAX;

    if (size > 0 && !output->kept.data)
        output->charge = ring_init_within(&output->kept, GUEST_KEPT_OUTPUT, output->options.budget);

    size_t spare = loses_nothing ? output->kept.capacity - needed_size(output) : SIZE_MAX;
    if (is_last && size > spare)
        ring_resize(&output->kept, needed_size(output) + size);
    output->is_stalled = !is_last && size > spare;
    if (output->is_stalled)
        size = spare;
    while (size > 0) {
        size_t room;
        uint8_t *into = ring_reserve(&output->kept, &room);
        ssize_t piece = read(output->pipe.fd, into, MIN(room, size));

        if (piece <= 0)
            return true;
        ring_commit(&output->kept, (size_t)piece);
        output->total += (size_t)piece;
        size -= (size_t)piece;
    }
    return !output->is_terminal || output->is_stalled;
}

static void on_readable(void *context)
{
    struct output_buffer *output = context;

    if (!take_pending(output, false))
        loop_defer(output->loop, &output->read_on);
    output->options.grown(output->options.context);
}

struct output_buffer *output_buffer_new(struct loop *loop,
                                        const struct output_buffer_options *options,
                                        struct pipe_end pipe)
{
    struct output_buffer *output = xmalloc(sizeof(*output));

    *output = (struct output_buffer){
        loop, *options, {on_readable, output, pipe.fd}, {on_readable, output}, pipe.is_terminal};
    if (loop_watch(loop, &output->pipe, EPOLLIN | EPOLLET))
        return output;
    output_buffer_free(output);
    return NULL;
}

void output_buffer_resume(struct output_buffer *output)
{
    if (output && output->is_stalled && needed_size(output) < output->kept.capacity)
        loop_defer(output->loop, &output->read_on);
}

struct pipe_end output_buffer_end(struct output_buffer *output)
{
    if (!output)
        return (struct pipe_end){-1};
    take_pending(output, true);
    loop_stop_deferred(&output->read_on);
    loop_unwatch(output->loop, &output->pipe);

    size_t spare = output->charge - MIN(output->charge, output->kept.size);
    ring_resize(&output->kept, output->kept.size);
    output->charge -= spare;
    *output->options.budget += spare;
    return (struct pipe_end){TAKE_FD(output->pipe.fd), output->is_terminal};
}

void output_buffer_forget(struct output_buffer *output)
{
    if (!output)
        return;
    *output->options.budget += TAKE_LEAVING(output->charge, 0);
    ring_clear(&output->kept);
}

void output_buffer_free(struct output_buffer *output)
{
    if (!output)
        return;
    loop_stop_deferred(&output->read_on);
    loop_close(output->loop, &output->pipe);
    output_buffer_forget(output);
    free(output);
}

uint64_t output_buffer_first(const struct output_buffer *output)
{
    return output->total - output->kept.size;
}

uint64_t output_buffer_total(const struct output_buffer *output)
{
    return output->total;
}

void output_buffer_copy(const struct output_buffer *output, uint64_t offset, uint8_t *into,
                        size_t size)
{
    ring_copy(&output->kept, (size_t)(offset - output_buffer_first(output)), into, size);
}
