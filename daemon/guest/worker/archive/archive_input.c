#include "daemon/guest/worker/archive/archive_input.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/memory.h"

#define READ_SIZE ((size_t)256 << 10)

struct archive_input archive_input_open(int pipe)
{
    return (struct archive_input){pipe, tar_reader_new(), xmalloc(READ_SIZE)};
}

void archive_input_close(struct archive_input *input)
{
    tar_reader_free_at(&input->reader);
    buffer_clear(&input->gathered);
    free(input->room);
}

static bool await(struct archive_input *input, enum tar_event wanted, struct bytes *piece)
{
    enum tar_event event;

    while ((event = tar_reader_next(input->reader, &input->unread, piece)) == TAR_NEEDS_INPUT) {
        ssize_t size = read(input->pipe, input->room, READ_SIZE);

        if (size < 0)
            return false;
        if (size == 0) {
            input->is_whole = tar_reader_finish(input->reader);
            break;
        }
        input->unread = (struct bytes){input->room, (size_t)size};
    }
    errno = EINVAL;
    return event == wanted;
}

const struct tar_entry *archive_input_next_entry(struct archive_input *input)
{
    return await(input, TAR_ENTRY, &(struct bytes){0}) ? tar_reader_entry(input->reader) : NULL;
}

bool archive_input_next_piece(struct archive_input *input, struct bytes *piece)
{
    return await(input, TAR_CONTENT, piece);
}

bool archive_input_gather(struct archive_input *input, struct bytes *content)
{
    input->gathered.size = 0;
    while (input->gathered.size < tar_reader_entry(input->reader)->size) {
        if (!archive_input_next_piece(input, content))
            return false;
        buffer_append(&input->gathered, content->data, content->size);
    }
    *content = buffer_bytes(&input->gathered);
    return true;
}
