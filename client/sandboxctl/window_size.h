/* Keeps the terminal of a call at the size of the user's. */
#pragma once

#include <sys/ioctl.h>

#include "client/lib/sandboxd.h"

struct window {
    struct winsize size;             /* as last sent */
    struct sandboxd_request *resize; /* the latest */
};

/* A new object of the user's `rows` and `cols`: the `tty` parameter. */
json_t *window_param(void);

/* The window of a call that was made with this `tty`. */
struct window window_of_param(const json_t *tty);

/* Sends `resize` for `request`, if the size has changed. It does not wait for the answer. */
void window_update(struct window *window, struct sandboxd *client,
                   const struct sandboxd_request *request);

/* Says so if the daemon refused the last size, and frees what the window holds. */
void window_close(struct window *window);
