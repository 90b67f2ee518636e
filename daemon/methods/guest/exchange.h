/*
 * A call that is one request to a guest.
 *
 * The exchange waits for the sandbox, moves bytes both ways with back-pressure, and passes a cancel
 * or a deadline on. The method only writes the request, and turns the result into the answer.
 */
#pragma once

#include "daemon/methods/service/service.h"

/* Freed with the call's answer. Methods may read it, and set what `compose` is told that it may. */
struct exchange {
    struct call *call;
    struct sandbox *sandbox;
    const struct exchange_kind *kind;
    bool streaming;        /* output goes to the client as it comes */
    bool sends_input;      /* for `compose` to set */
    double grace;          /* likewise: seconds between SIGTERM and SIGKILL */
    uint64_t max_output;   /* likewise: what the guest may send of each stream, unless streaming */
    struct buffer kept[2]; /* standard output and error, unless streaming */
    uint64_t received[2];
    bool interrupted;
    enum call_interrupt interrupt;

    json_t *note; /* for `compose` to leave for `finish` */

    struct hold *hold;
    uint16_t rows, columns; /* from a resize that came before the request was sent */
    struct stream *stream;
    bool input_ended;
    bool is_ending;        /* its sandbox is */
    uint8_t unfinished[4]; /* the start of a character, where output must be text */
    size_t unfinished_size;
};

struct exchange_kind {
    enum hold_kind hold;
    enum call_stream stream; /* what standard output is called in notifications */
    /* A half-close without `eof` cancels the call, in place of ending its input. */
    bool needs_eof;

    /* Runs when the sandbox is ready. */
    struct error *(*compose)(struct exchange *exchange, struct buffer *request);

    /* Answers the call, from a result that is no failure. */
    void (*finish)(struct exchange *exchange, struct bytes result);

    /* Optional: answers the call, when there is no result to be had, better than `error` would. */
    void (*fail)(struct exchange *exchange, const struct error *error);

    /* Optional: makes the error for output that is not UTF-8, in a call that is not in base64. */
    struct error *(*not_text)(const struct exchange *exchange);
};

/* Serves `call`, whose `task_id` names the sandbox. */
struct call_status exchange_start(struct call *call, const struct service *service,
                                  const struct exchange_kind *kind);

/* Resizes the terminal of `target`. False if that is no call with a `tty`. */
bool exchange_resize(struct call *target, uint16_t rows, uint16_t columns);

/* Moves as much of `input` to the stream as it has room for. */
void exchange_send(struct stream *stream, struct evbuffer *input);

/* A `finish` for an operation whose result says nothing. */
void exchange_finish_empty(struct exchange *exchange, struct bytes result);
