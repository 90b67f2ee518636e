/* A call that carries a whole folder as a tar, where the daemon and the guest have such calls. */
#pragma once

#include "client/sandboxctl/copy/transfer.h"
#include "protocol/buffer.h"

struct archive_call {
    struct transfer *transfer;
    struct sandboxd_request *request;
};

/* Takes `params`. False, with nothing to end, if the daemon has no archives or has gone. */
bool archive_call_start(struct archive_call *call, struct transfer *transfer, const char *method,
                        json_t *params, sandboxd_output_callback *output, void *context);

/* Waits for room, and sends all of `input`. False if the call or the transfer is over. */
bool archive_call_write(struct archive_call *call, struct bytes input);

/* Gives the call up. The output callback may do so. */
void archive_call_cancel(struct archive_call *call);

/*
 * Ends the input and waits. Returns the result, which the caller owns, or NULL. An archive ends at
 * its first failure, so unless the transfer has stopped, NULL means: copy file by file, which
 * reports each failure and goes on.
 */
json_t *archive_call_end(struct archive_call *call);
