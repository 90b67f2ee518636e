/* One call with its streams joined to descriptors. A signal, or a local failure, cancels it. */
#pragma once

#include "client/sandboxctl/command.h"
#include "client/sandboxctl/progress.h"

/* A descriptor, which stays the caller's, and what to call it in a message. */
struct endpoint {
    int fd;
    const char *name;
};

#define ENDPOINT_STDIN ((struct endpoint){0, "standard input"})
#define ENDPOINT_STDOUT ((struct endpoint){1, "standard output"})
#define ENDPOINT_STDERR ((struct endpoint){2, "standard error"})

struct relay {
    const char *method;
    const json_t *params;
    struct endpoint input;  /* read if the call takes input */
    struct endpoint output; /* but `stderr` and `progress` go to standard error */
    bool reads_only;        /* the call changes nothing, so its cancel need not be confirmed */
    bool passes_end_on; /* `output` is a socket, which is half-closed at the end of the stream */
    /* Optional, in place of report_error(). */
    int (*report)(struct sandboxd_error *error);
    /* The call's `tty` follows the user's window, and input from a terminal is read raw. */
    bool joins_terminal;
    struct progress *progress; /* optional: it counts and shows the bytes, in either direction */
    /* Optional: gets the call's other notifications. An exit status other than 0 ends the call. */
    int (*notified)(void *context, const json_t *params);
    void *context;
};

/* Returns an exit status, having reported any failure. With 0, the caller owns `*result`. */
int relay_run(struct invocation *invocation, const struct relay *relay, json_t **result);
