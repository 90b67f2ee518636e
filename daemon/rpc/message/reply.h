/* Formats answers and notifications as JSON text, without the newline. It does no I/O. */
#pragma once

#include <event2/buffer.h>
#include <jansson.h>

#include "daemon/rpc/message/method.h"
#include "protocol/buffer.h"
#include "protocol/error.h"

/* An `id` is JSON text, as the client sent it. NULL is null. */

/* The text of `result`, for the caller to free. NULL if it has none. */
char *reply_print(const json_t *result);

/* `fields` is NULL, or what reply_field() wrote: it is moved into `result`, which is an object. */
void reply_result(struct evbuffer *out, const char *id, const char *result,
                  struct evbuffer *fields);
void reply_field(struct evbuffer *fields, const char *name, struct bytes value, bool base64);

void reply_error(struct evbuffer *out, const char *id, const struct error *error);

/* Appends `bytes` to the data of an `output` notification. In base64, only once. */
void reply_data(struct evbuffer *data, struct bytes bytes, enum encoding encoding);

/* An `output` notification, with its newline. It empties `data`. */
void reply_output(struct evbuffer *out, const char *id, const char *stream, enum encoding encoding,
                  struct evbuffer *data);

/* Any other notification, without its newline. `params` is an object that is not empty. */
void reply_notification(struct evbuffer *out, const char *id, const char *method,
                        const json_t *params);
