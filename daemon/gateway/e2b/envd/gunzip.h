/* Unpacks gzip a piece at a time, so that a small input cannot fill the memory. Pure. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

struct gunzip *gunzip_new(void);
void gunzip_free(struct gunzip *gunzip); /* accepts NULL */

/* Only once gunzip_next() has given an empty piece, or at first. */
void gunzip_feed(struct gunzip *gunzip, struct bytes input);

/* `*piece` lasts until the next call, and is empty if more input is needed. */
struct error *gunzip_next(struct gunzip *gunzip, struct bytes *piece) MUST_USE;

/* Whether the input may end here. */
bool gunzip_is_whole(const struct gunzip *gunzip);
