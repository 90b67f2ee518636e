/*
 * One request to a guest, and its bytes in both directions, with back-pressure. It knows nothing of
 * the sandbox, so one call may have several in flight, to different guests.
 */
#pragma once

#include "daemon/container/channel.h"
#include "daemon/rpc/call.h"
#include "protocol/guest.h"

#define COMMAND_DEFAULT_GRACE 1.0

struct guest_request;

/* What came of a request. Borrowed while the callback runs. */
struct outcome {
    const struct error *error;
    struct bytes result;               /* the guest's, as for command_ending() */
    struct bytes out, err;             /* past `max_output`, the first and last halves */
    uint64_t out_written, err_written; /* by the guest's count */
    bool is_truncated;                 /* less than that has arrived */
    bool succeeded;                    /* no error, and a command exited with 0 */
    bool interrupted;                  /* set by a sequence: the call was, by now */
    enum call_interrupt why;
    const char *cause; /* of a cancel: "cancel", "cleanup" or "lifetime" */
};

/* Both may clear the request, and `finished` may start another in its place. */
struct guest_request_handler {
    /* The output cannot be taken. Takes `error`, and must abandon or clear the request. */
    void (*refused)(void *context, struct error *error);
    void (*finished)(void *context, const struct guest_request *request, struct outcome *outcome);
};

/* Takes the fields of FRAME_RECORDS, each when it is whole. An error ends the call. */
struct record_reader {
    struct error *(*take)(struct call *call, void *state, enum field field, struct bytes value);
    void *state;
    size_t max_size;
    const size_t *kept; /* optional: the bytes that `take` has kept for the answer */
};

/* Starts as zeros. It must not be moved once it has been started. */
struct guest_request {
    struct buffer message;
    struct evbuffer *input; /* owned: all of the input, or NULL */
    bool takes_call_input;  /* in place of that */
    bool streams;           /* output goes to the client as it comes, and is not kept */
    enum call_stream name;  /* of the standard output there */
    uint64_t max_output;    /* what the guest may send of each stream, unless it streams */
    double grace;           /* seconds between SIGTERM and SIGKILL */
    bool ends_input;        /* when a socket's output ends */
    /* Optional: makes the error for output that is not UTF-8, in a call that is not in base64. */
    struct error *(*not_text)(const struct call *call);
    struct record_reader records; /* optional */

    /* For a sequence. */
    uint64_t min_version;    /* for an older guest, the call is `unsupported` */
    bool may_fail;           /* a `file_error` goes in the outcome, and does not end the call */
    bool survives_interrupt; /* nor does the deadline or a cancel, which stops it all the same */
    bool needs_eof;          /* a half-close cancels the call, in place of ending the input */

    /* Private. */
    const struct guest_request_handler *handler;
    void *context;
    struct call *call; /* NULL if nobody wants the output */
    struct stream *stream;
    struct buffer kept[2]; /* standard output and error */
    uint64_t received[2];
    struct buffer record; /* the start of the next one */
    bool never_pauses;
    bool has_ended;        /* a socket's output */
    uint8_t unfinished[4]; /* the start of a character, where output must be text */
    size_t unfinished_size;
};

/* The start of a `message`. The second adds the call's `path`, `user` and `elevated`. */
struct buffer guest_message(enum operation operation);
struct buffer guest_file_message(enum operation operation, const struct call *call);

/*
 * Sends the message; guest_request_send_input() then starts the input. `call` may be NULL. False if
 * the guest has all the requests that it can take.
 */
bool guest_request_start(struct guest_request *request, struct channel *channel, struct call *call,
                         const struct guest_request_handler *handler, void *context);

/* Cancels it if it has not finished, frees what it has, and leaves zeros. */
void guest_request_clear(struct guest_request *request);

/* The rest do nothing unless it is in flight. */

/* For the call's `input` and `drained`. */
void guest_request_send_input(struct guest_request *request);
void guest_request_resume(struct guest_request *request);

void guest_request_resize(struct guest_request *request, uint16_t rows, uint16_t columns);

/* Asks the guest to stop. True if `finished` will follow, unless the channel ends. */
bool guest_request_cancel(struct guest_request *request);

/* The same, but it lets go of the call, and discards further output. */
void guest_request_abandon(struct guest_request *request);

/* For a sandbox that is being removed: a cancel now has no grace, and waits for no client. */
void guest_request_hurry(struct guest_request *request);
