/* Passes bytes from one evbuffer to another. */
#pragma once

#include <event2/buffer.h>

/* Empties `from` onto the end of `to`. Many bytes are not copied, and a few waste no memory. */
void bulk_move(struct evbuffer *to, struct evbuffer *from);
