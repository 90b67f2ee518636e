/*
 * Passes one archive on to the guests of several sandboxes, at the pace of the slowest. It knows
 * neither where the bytes come from nor what they mean.
 */
#pragma once

#include "daemon/sandbox/sandbox.h"

struct delivery;

/* Both come from the loop, and may free the delivery. */
struct delivery_handler {
    /* delivery_write() returned false, and there is room again. */
    void (*drained)(void *context);
    /* At the first failure, or once every guest has taken the whole archive. Nothing follows. */
    void (*done)(void *context, const struct error *error, struct bytes last_result);
};

struct delivery *delivery_new(struct event_base *base, const struct delivery_handler *handler,
                              void *context);

/* Cancels what has not finished. Accepts NULL. */
void delivery_free(struct delivery *delivery);

/*
 * Before the first write: sends `request` to a sandbox that is staged. If that is lost, only its
 * holds hear of it.
 */
struct error *delivery_add(struct delivery *delivery, const struct sandbox *sandbox,
                           struct bytes request) MUST_USE;

/* Always takes `bytes`. False asks for no more until `drained`. */
bool delivery_write(struct delivery *delivery, struct bytes bytes);
void delivery_end(struct delivery *delivery);
