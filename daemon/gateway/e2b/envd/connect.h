/*
 * One call of the Connect protocol, with JSON bodies, served as a chain of steps. No step follows
 * its answer, its failure or its deadline.
 */
#pragma once

#include "daemon/gateway/e2b/envd/schema.h"
#include "daemon/gateway/e2b/request.h"

struct connect;

typedef void connect_fn(struct connect *call);
/* These borrow `result`. */
typedef void connect_step_fn(struct connect *call, json_t *result);
typedef void connect_outcome_fn(struct connect *call, json_t *result, const struct error *error);

enum connect_kind {
    CONNECT_UNARY,
    CONNECT_SERVER_STREAM,
    CONNECT_CLIENT_STREAM, /* `serve` gets each message, and its answer asks for the next */
};

struct connect_procedure {
    const char *path; /* NULL ends a table */
    connect_fn *serve;
    const struct schema_field *fields;
    enum connect_kind kind;
};

struct connect {
    struct request *request;
    json_t *message;
    char *user;     /* or NULL for the sandbox's own */
    double timeout; /* or 0 */

    /* These are the steps' own. */
    json_t *notes;
    struct buffer reply;
    connect_step_fn *then; /* for a helper that takes several steps */

    /* The rest is private. */
    const struct connect_procedure *procedure;
    struct buffer input;
    size_t input_used;
    bool input_has_ended;
    bool is_serving;
    bool is_over;
    connect_step_fn *step;
    connect_outcome_fn *outcome;
    struct timer *deadline;
    struct timer *next_message;
    struct timer *keepalive;
    const char *keepalive_text;
};

/* False if none of `procedures` has the request's path. */
bool connect_serve(struct request *request, const struct connect_procedure *procedures);

/*
 * These take `params`, add `task_id`, and make one call of the daemon at a time. The first fails
 * the call on an error.
 */
void connect_ask(struct connect *call, const char *method, json_t *params, connect_step_fn *step);
void connect_try(struct connect *call, const char *method, json_t *params,
                 connect_outcome_fn *outcome);

/* The same for one that lasts as long as the stream, beside others. Its context is `call`. */
void connect_listen(struct connect *call, const char *method, json_t *params,
                    const struct session_call_handler *handler);

void connect_answer(struct connect *call, json_t *message); /* takes it */
void connect_answer_text(struct connect *call, struct bytes message);
void connect_answer_empty(struct connect *call, json_t *result); /* a last step */

/* For a server's stream. The daemon's output is held back while the client is behind. */
void connect_send(struct connect *call, json_t *message); /* takes it */
void connect_send_text(struct connect *call, struct bytes message);
void connect_keep_alive(struct connect *call, const char *message); /* whenever it is silent */
void connect_end(struct connect *call);

/* `code` is one of the protocol's, such as "not_found". */
void connect_refuse(struct connect *call, const char *code, const char *format, ...)
    PRINTF_LIKE(3, 4);
void connect_fail(struct connect *call, const struct error *error);
