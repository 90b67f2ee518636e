/*
 * Calls to the Engine API. They wait here until the engine is found and a version is agreed, and
 * then for their turn. Once a call gets no answer, the engine is probed again before the next one,
 * and if that fails so do all that wait: a hung engine costs each call a bounded time.
 */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/backend/docker/api/endpoint.h"
#include "daemon/backend/docker/api/engine_features.h"
#include "daemon/backend/docker/api/reply.h"

struct engine;

/* Each has a queue, and they are served in this order. */
enum engine_lane {
    ENGINE_WATCH,      /* a stream that never ends */
    ENGINE_LOOKUP,     /* a quick question, which does not wait for the two below */
    ENGINE_FOREGROUND, /* work that a call waits for */
    ENGINE_BACKGROUND,
    ENGINE_PULL, /* these two take minutes, so they hold up no other kind */
    ENGINE_BUILD,
};

struct engine_reply {
    const struct error *error; /* there was no answer, or it is a refusal */
    int status;                /* 0 if there was no answer */
    struct bytes body;
    const json_t *json; /* the body, or NULL if that is not JSON */
};

typedef void engine_reply_fn(void *context, const struct engine_reply *reply);

/* The `edition` of a request whose answer does not go out of date. */
#define ENGINE_ANY_EDITION UINT64_MAX

struct engine_request {
    enum engine_lane lane;
    const char *method;
    const char *path; /* without the version; each `{}` stands for one of `names`, escaped */
    const char *names[5];
    const char *header; /* one more line, which is never logged */
    const json_t *json; /* the body, or else one of the next two */
    struct bytes tar;
    const int *tar_pipe; /* read to its end; non-blocking, and borrowed while the job lasts */
    int silence;         /* as in `struct http_request` */
    double seconds;      /* how long the engine may take, where the lane's own bound is too short */
    /*
     * Unless this is 0, a request without a body takes the success of any other that has the same
     * method, path and `edition`, even one that was sent earlier.
     */
    uint64_t edition;
    /* For a reply that is a stream of JSON lines; either may cancel the job. */
    void (*opened)(void *context);
    void (*line)(void *context, const json_t *line);
};

/* Takes what `endpoint` holds. `lost` hears, from the loop, that the engine stopped answering. */
struct engine *engine_new(struct event_base *base, struct endpoint *endpoint,
                          void (*lost)(void *context), void *context);

/* Every job must have ended or been cancelled. */
void engine_free(struct engine *engine);

/* Copies the request. */
struct job *engine_call(struct engine *engine, const struct engine_request *request,
                        engine_reply_fn *done, void *context);

/* The usual call: in ENGINE_FOREGROUND, with one name and no body. */
struct job *engine_ask(struct engine *engine, const char *method, const char *path,
                       const char *name, engine_reply_fn *done, void *context);

/* Takes the engine for lost: it may be another version when it comes back. */
void engine_forget(struct engine *engine);

/* Whether it answered within the last `seconds`, and has not been lost since. */
bool engine_heard_within(const struct engine *engine, double seconds);

/* As last learnt: all zeros until a call has been answered. Valid until the loop next runs. */
const struct engine_features *engine_features(const struct engine *engine);

const struct endpoint *engine_endpoint(const struct engine *engine);
