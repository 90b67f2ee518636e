/* The head of a request to the proxy: CONNECT, or plain HTTP in absolute form. It is hostile. */
#pragma once

#include "daemon/settings/host_pattern.h"
#include "protocol/buffer.h"

#define PROXY_MAX_HEAD ((size_t)32 << 10)

struct proxy_request {
    struct destination destination;
    bool is_connect;
    /*
     * What the server gets in the head's place, which the caller clears. For CONNECT it is empty.
     * Otherwise it is in origin form, names the destination as its Host, and asks for a close.
     */
    struct buffer forward;
};

/*
 * The size of the head with which `bytes` start, or 0 if it has not ended. An earlier call has
 * searched the first `searched` of them in vain.
 */
size_t proxy_request_head_size(struct bytes bytes, size_t searched);

/* Returns NULL, or else a constant sentence that says what is wrong, with nothing to clear. */
const char *proxy_request_parse(struct bytes head, struct proxy_request *request) MUST_USE;
