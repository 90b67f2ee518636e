/* The operations that carry TCP connections on the sandbox's loopback. Each is an operation_fn. */
#pragma once

#include "daemon/guest/operation/operation.h"

void tunnel_connect(struct guest *guest, struct stream *stream, struct buffer *request);
void tunnel_listen(struct guest *guest, struct stream *stream, struct buffer *request);
void tunnel_accept(struct guest *guest, struct stream *stream, struct buffer *request);
