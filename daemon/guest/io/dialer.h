/* Connects to the daemon's socket, for the direct channel. See protocol/frame.h. */
#pragma once

#include "daemon/guest/base/loop.h"

/* Takes `fd`, which does not block. The secret has been sent on it. */
typedef void dialer_connected_fn(void *context, int fd);

/* Lives as long as the guest. Make it before any command has run. */
struct dialer *dialer_new(struct loop *loop, dialer_connected_fn *connected, void *context);

/* Tries once, now. False, with errno, on failure. */
bool dialer_try(struct dialer *dialer);

/* Tries again and again, until it succeeds or is stopped. */
void dialer_retry(struct dialer *dialer);
void dialer_stop(struct dialer *dialer);
