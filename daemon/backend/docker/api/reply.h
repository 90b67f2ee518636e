/* Parses the engine's replies, in which any field may be missing or of the wrong type. */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"
#include "protocol/error.h"

enum reply_status {
    REPLY_SWITCHING_PROTOCOLS = 101,
    REPLY_OK = 200,
    REPLY_MOVED = 301,
    REPLY_NOT_MODIFIED = 304,
    REPLY_BAD_REQUEST = 400,
    REPLY_NOT_FOUND = 404,
    REPLY_CONFLICT = 409,
};

/* Borrowed from `object`; empty where that has no such string. */
const char *reply_string(const json_t *object, const char *key);

/* A new value, or NULL if `body` is not JSON. */
json_t *reply_parse(struct bytes body);

/* The `engine_error` that a status and its body stand for, or NULL if the status is a success. */
struct error *reply_refusal(int status, struct bytes body);

/* The `engine_error` for a success that lacks `what` it should hold. */
struct error *reply_lacks(const char *what);

struct reply_head {
    int status; /* 0 if the reply is not HTTP */
    struct bytes rest;
};

/* Splits the reply to an attach. Returns false until its head, and a refusal's body, are whole. */
bool reply_split_head(struct bytes reply, struct reply_head *head);
