/* Hands each request from the daemon to the handler of its operation. */
#pragma once

#include "daemon/guest/operation/operation.h"

/* A stream_request_fn, whose context is the guest. */
void dispatch_request(void *guest, struct stream *stream, struct buffer *request);
