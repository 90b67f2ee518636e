/* How the Connect protocol frames a stream's messages: `flags:1 length:4 message:length`. Pure. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

#define ENVELOPE_HEAD_SIZE 5
#define ENVELOPE_MAX_MESSAGE_SIZE ((size_t)16 << 20)
#define ENVELOPE_LAST 0x02

void envelope_put_head(uint8_t head[ENVELOPE_HEAD_SIZE], uint8_t flags, size_t size);

/* Splits a request's message off `input`. If it is not all there yet, `message->data` is NULL. */
struct error *envelope_take(struct bytes *input, struct bytes *message) MUST_USE;

struct error *envelope_size_error(void);
