/* HTTP through libcurl, on the event loop. No callback comes from inside libcurl. */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/backend/docker/api/endpoint.h"

struct http;

struct http_request {
    const char *method;
    const char *target;       /* the path and query, already escaped */
    const char *content_type; /* NULL if there is no body */
    struct bytes body;
    const int *body_pipe; /* in place of `body`: non-blocking, and borrowed while the job lasts */
    const char *header;   /* one more line, or NULL */
    double timeout;       /* for the whole exchange; 0 is never */
    int silence;          /* the seconds for which no byte may pass in either direction; 0 is any */
};

struct http_reply {
    const struct error *failure; /* there was no whole reply; only `stalled` is then set */
    bool stalled;                /* the failure is too long a silence */
    int status;
    struct bytes body;
    const char *peer_host; /* numeric */
    int peer_port;
};

/* Any of them may be NULL but `done`. The first two may cancel the job. */
struct http_handler {
    void (*opened)(void *context);                   /* a reply with status 200 has begun */
    void (*line)(void *context, const json_t *line); /* takes the place of such a reply's body */
    void (*done)(void *context, const struct http_reply *reply);
};

/* Borrows `endpoint`, which must be found before a request is sent. */
struct http *http_new(struct event_base *base, const struct endpoint *endpoint);

/* Every job must have ended or been cancelled. */
void http_free(struct http *http);

/* Copies the request and the handler. */
struct job *http_send(struct http *http, const struct http_request *request,
                      const struct http_handler *handler, void *context);

/* `text` as one segment of a path or one value of a query. The caller frees it. */
char *http_escape(const char *text);
