/*
 * The calls that copy a folder, side by side in a bounded window. A failure that concerns one file
 * is reported, and the rest go on. Any other, or a signal, stops the transfer.
 */
#pragma once

#include "client/sandboxctl/command.h"
#include "client/sandboxctl/progress.h"
#include "client/sandboxctl/relay.h"
#include "protocol/memory.h"

/* The longest path that the daemon takes. */
#define TRANSFER_MAX_PATH 4095

struct transfer;

struct transfer_call {
    const char *method;
    json_t *params;        /* from transfer_params(); the transfer takes them */
    size_t size;           /* of the content in `params` */
    struct endpoint input; /* with `stream_input`: a regular file. The transfer closes it */
    sandboxd_output_callback *output;
    /*
     * Optional, and runs exactly once: with the result, or with NULL if the call failed, which has
     * been reported, or was given up. It must not start a call.
     */
    void (*done)(void *context, const json_t *result);
    void *context;
};

/* Connects. Returns NULL, having reported why, if it cannot. */
struct transfer *transfer_begin(struct invocation *invocation);

/* Waits for the calls in flight, frees the transfer, and returns the status to exit with. */
int transfer_end(struct transfer *transfer);

/* New parameters for a call on `path`, which is valid UTF-8. */
json_t *transfer_params(const struct transfer *transfer, const char *path);

bool transfer_has_feature(const struct transfer *transfer, const char *name);

/* The patterns of --exclude, borrowed; or NULL. */
json_t *transfer_patterns(const struct transfer *transfer);

/* Whether they match `path`, which is relative to the top. The top itself is never left out. */
bool transfer_excludes(const struct transfer *transfer, const char *path, bool is_folder);

/* Forgets the counts of what has been copied. */
void transfer_start_over(struct transfer *transfer);

/* For a call outside the window: its client, one wait for traffic, and its error, or NULL, to take.
 */
struct sandboxd *transfer_client(const struct transfer *transfer);
void transfer_turn(struct transfer *transfer);
void transfer_note_error(struct transfer *transfer, struct sandboxd_error *error);

/* Waits for room in the window, and starts the call. Once stopped, it gives the call up at once. */
void transfer_start(struct transfer *transfer, struct transfer_call call);

/*
 * Makes one call while the others go on, and takes `params`. Returns the result, which the caller
 * owns, or NULL. A `file_error` whose errno is `expected` is not reported, and gives JSON's null.
 */
json_t *transfer_ask(struct transfer *transfer, const char *method, json_t *params,
                     const char *expected);

/* Waits for the calls in flight. */
void transfer_drain(struct transfer *transfer);

bool transfer_stopped(const struct transfer *transfer);
struct progress *transfer_progress(struct transfer *transfer);

/* Reports a failure, after which the rest goes on unless transfer_stop() follows. */
void transfer_fail(struct transfer *transfer, const char *format, ...) PRINTF_LIKE(2, 3);
void transfer_stop(struct transfer *transfer);

/* Warns that `path` is a special file, and is left out. */
void transfer_skip(struct transfer *transfer, const char *path);

/* Each reports why `path` cannot be copied, as transfer_fail() does. */
void transfer_refuse_inexact(struct transfer *transfer, const char *path);
void transfer_refuse_long(struct transfer *transfer, const char *path);
