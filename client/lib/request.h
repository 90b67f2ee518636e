/*
 * A call, from its start to its answer. It is on its client's list while it is in flight. The
 * caller owns it, unless it is `unowned`: it is then freed when it ends.
 */
#pragma once

#include "client/lib/client.h"

#pragma GCC visibility push(hidden)

enum sandboxd_input {
    SANDBOXD_INPUT_CLOSED,
    SANDBOXD_INPUT_OPEN,
    /* The `eof` waits until every piece is confirmed: it must never commit a file with a gap. */
    SANDBOXD_INPUT_ENDING,
};

struct sandboxd_request {
    struct sandboxd *client; /* NULL once it has ended */
    TAILQ_ENTRY(sandboxd_request) link;
    json_int_t id;
    size_t line_size;
    bool unowned;
    bool cancelled;
    bool is_status;

    sandboxd_output_callback *output;
    sandboxd_notification_callback *notification;
    void *context;
    bool base64;

    enum sandboxd_input input;
    size_t unconfirmed_pieces;
    json_int_t feeds; /* for a piece of input, the id of the call that it is for; else 0 */

    json_t *result;
    /* Set early if the call or its input was refused. It wins over `result`. */
    struct sandboxd_error *error;
};

/* The request in flight with this id, or NULL. */
struct sandboxd_request *sandboxd_request_find(const struct sandboxd *client, json_int_t id);

/* Ends a request with a result or an error, and takes it. */
void sandboxd_request_answer(struct sandboxd_request *request, json_t *result,
                             struct sandboxd_error *error);

void sandboxd_request_fail_all(struct sandboxd *client, const struct sandboxd_error *error);

#pragma GCC visibility pop
