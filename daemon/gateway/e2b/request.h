/*
 * One request whose key the daemon has accepted, served as a chain of steps. A step answers,
 * refuses, or makes a call that leads to the next step. The request is freed when its exchange
 * ends, and no step follows that.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/gateway/e2b/refusal.h"
#include "daemon/gateway/e2b/target.h"
#include "daemon/gateway/upstream/session.h"

struct request;

typedef void request_fn(struct request *request);
/* These borrow `result`. */
typedef void request_step_fn(struct request *request, json_t *result);
typedef void request_outcome_fn(struct request *request, json_t *result, const struct error *error);

/* For a request that streams. Any may be NULL. */
struct request_handler {
    void (*body)(struct request *request, struct bytes bytes);
    request_fn *body_ended;
    request_fn *drained; /* the session was full, and has room again */
    request_fn *release; /* frees `state` */
};

struct request {
    struct exchange *exchange;
    struct session *session;
    struct target target;

    /* From request_route(). */
    char *id;     /* the part of the path that `*` stood for, or NULL */
    json_t *body; /* an object */

    /* These are the steps' own. */
    json_t *notes;         /* an object, for what one leaves to the next */
    request_step_fn *step; /* what follows the present call */
    const struct request_handler *handler;
    void *state;

    /* The rest is private. */
    const struct request_field *fields;
    request_fn *next;
    request_outcome_fn *outcome;
    struct buffer text;
    struct timer *timer;
};

/*
 * Its body stays paused for `serve`. A session that is paused while the response is full goes on
 * once there is room.
 */
void request_start(struct upstreams *upstreams, struct exchange *exchange,
                   const struct target *target, request_fn *serve);

struct request_route {
    const char *method; /* NULL ends a table */
    const char *path;   /* with at most one `*`, which stands for any text */
    request_fn *serve;
};

struct request_field {
    const char *name; /* NULL ends a table */
    json_type type;   /* JSON_TRUE is any boolean, and JSON_REAL any number from 0 */
};

/* Removes those of `fields` that are null, and checks the others' types. */
struct error *request_check_fields(json_t *object, const struct request_field *fields) MUST_USE;

/* Reads and checks the body, and serves it by the first route that matches. False if none does. */
bool request_route(struct request *request, const struct request_route *routes,
                   const struct request_field *fields);

/* These take `params`, and make one call at a time. The first refuses the request on an error. */
void request_call(struct request *request, const char *method, json_t *params,
                  request_step_fn *step);
void request_try(struct request *request, const char *method, json_t *params,
                 request_outcome_fn *outcome);

void request_wait(struct request *request, double seconds, request_fn *next);

/* A last step, which answers 204. */
void request_answer_empty(struct request *request, json_t *result);

void request_refuse(struct request *request, struct error *error); /* takes it */
