/* The calls in flight on one connection: starts them, and cancels or resumes them all at once. */
#pragma once

#include <event2/event.h>

#include "daemon/rpc/batch.h"
#include "daemon/rpc/message/method.h"
#include "daemon/rpc/message/request.h"
#include "daemon/rpc/quota.h"
#include "daemon/rpc/server.h"

struct call_list;

/* All is borrowed, and outlives the list. */
struct call_list_options {
    struct event_base *base;
    uint64_t id;
    const struct caller *caller; /* until it authenticates */
    struct quota *quota;
    struct outbox *outbox;
    const struct server_options *server;
    /* A call has ended, or made room for input. It must only arrange for a later look. */
    void (*wake)(void *owner);
    void *owner;
};

struct call_list *call_list_new(const struct call_list_options *options);

/* Ends every call, with no answer. */
void call_list_free(struct call_list *list);

/*
 * Runs a call, which answers to `batch`. False, with nothing done, if it brings input and too much
 * waits already: try again after `wake`.
 */
bool call_list_start(struct call_list *list, const struct method *method,
                     const struct request *request, struct batch *batch);

/* These four run the calls' handlers. */
void call_list_cancel_all(struct call_list *list);

/* A request that could not be read may have been an `input`, for any call or process. */
void call_list_lose_line(struct call_list *list);

void call_list_half_close(struct call_list *list);
void call_list_resume_output(struct call_list *list);

/* A request for `authenticate` could not be read. */
void call_list_fail_authenticate(struct call_list *list);

/* `wake` runs when it loses them. Its calls must then be ended, which runs their handlers. */
bool call_list_has_rights(const struct call_list *list);
void call_list_end_without_rights(struct call_list *list);

bool call_list_has_calls(const struct call_list *list);

/* Whether a call has used call_keep_turn(). If so, start no other until after `wake`. */
bool call_list_is_held_back(const struct call_list *list);

/* Whether a call has used call_watch_connection(). */
bool call_list_is_watched(const struct call_list *list);

/* Whether a call has used call_set_relayed(). */
bool call_list_is_relayed(const struct call_list *list);
