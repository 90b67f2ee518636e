/* The byte stream to one guest. It is always read: an unread stream can hang the engine. */
#pragma once

#include <event2/event.h>

#include "protocol/buffer.h"

struct link;

/* Either may free the link. */
struct link_handler {
    void (*received)(void *context, struct bytes bytes);
    /* The stream has ended. `diagnostics` is the end of what the guest wrote to its stderr. */
    void (*closed)(void *context, const char *diagnostics);
};

/* Starts to read. Nothing is delivered before this, or from inside it. */
void link_start(struct link *link, const struct link_handler *handler, void *context);

/* Writes at once, and queues what does not fit; the caller bounds that. A failure ends in `closed`.
 */
void link_write(struct link *link, struct bytes bytes);

void link_free(struct link *link); /* accepts NULL */

/* For back ends. */

enum link_framing {
    LINK_RAW,
    LINK_MULTIPLEXED, /* stdout and stderr in one stream, each piece behind an 8-byte header */
};

/* Takes `fd`, a stream socket that does not block. `early` was already read from it. */
struct link *link_new(struct event_base *base, int fd, enum link_framing framing,
                      struct bytes early);

/* Takes the ends of the guest's three standard streams: pipes that do not block. SIGPIPE must be
 * ignored. */
struct link *link_new_on_pipes(struct event_base *base, int input, int output, int errors);
