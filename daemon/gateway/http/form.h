/* The files in a body of `multipart/form-data`, as they come. */
#pragma once

#include "daemon/gateway/http/exchange.h"

/* These come from form_feed(). A file ends where the next begins, or with the form. */
struct form_handler {
    void (*file)(void *context, const char *name); /* which may be empty */
    void (*content)(void *context, struct bytes bytes);
};

/* Passes over every field but `field`. NULL if the request is no such form. */
struct form *form_new(struct exchange *exchange, const char *field,
                      const struct form_handler *handler, void *context);

/* False if it is damaged. */
bool form_feed(struct form *form, struct bytes bytes);

/* Frees it, and returns whether it was whole. Accepts NULL. */
bool form_end(struct form *form);
