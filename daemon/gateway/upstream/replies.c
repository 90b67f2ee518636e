#include "daemon/gateway/upstream/replies.h"

#include <string.h>

#include "daemon/gateway/upstream/requests.h"

/* The daemon starts each notification so, which spares parsing a long line to learn its kind. */
#define NOTIFICATION_START "{\"jsonrpc\":\"2.0\",\"method\":"

static enum reply_kind kind_of(struct bytes line)
{
    struct bytes start = {(const uint8_t *)NOTIFICATION_START, strlen(NOTIFICATION_START)};

    return bytes_equal(bytes_take(&line, start.size), start) ? REPLY_NOTIFICATION : REPLY_ANSWER;
}

static void take_raw(struct replies *replies, struct bytes *input, struct reply_piece *piece)
{
    struct bytes bytes = bytes_take(input, replies->raw_left);

    replies->raw_left -= bytes.size;
    *piece = (struct reply_piece){REPLY_RAW, bytes, replies->raw_left == 0, replies->raw_size};
}

static bool take_text(struct replies *replies, struct bytes *input, struct reply_piece *piece)
{
    const uint8_t *end = memchr(input->data, '\n', input->size);
    struct bytes text = bytes_take(input, end ? (size_t)(end - input->data) : input->size);

    if (end)
        bytes_take(input, 1);
    if (!replies->is_within_line && (!end || replies->line.size > 0)) {
        buffer_append(&replies->line, text.data, text.size);
        if (!end && replies->line.size <= REPLIES_PIECE_SIZE)
            return false;
        text = buffer_bytes(&replies->line);
        replies->has_lent_line = true;
    }
    if (!replies->is_within_line) {
        replies->kind = kind_of(text);
        replies->raw_left = replies->raw_size =
            end && replies->kind == REPLY_NOTIFICATION ? requests_raw_size(text, "output") : 0;
    }
    replies->is_within_line = !end;
    *piece = (struct reply_piece){replies->kind, text, end != NULL, replies->raw_size};
    return true;
}

bool replies_next(struct replies *replies, struct bytes *input, struct reply_piece *piece)
{
    if (replies->has_lent_line)
        buffer_clear(&replies->line);
    replies->has_lent_line = false;
    if (input->size == 0)
        return false;
    if (replies->raw_left == 0)
        return take_text(replies, input, piece);
    take_raw(replies, input, piece);
    return true;
}

void replies_clear(struct replies *replies)
{
    buffer_clear(&replies->line);
    *replies = (struct replies){0};
}
