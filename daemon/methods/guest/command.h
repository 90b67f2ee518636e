/* For methods that run a command: builds the guest's request, and parts of the answer. */
#pragma once

#include "daemon/methods/guest/sequence.h"
#include "daemon/sandbox/command_result.h"

/* What can be told without the sandbox: that the parameters make sense together. */
struct error *command_check(const struct call *call) MUST_USE;

struct error *command_check_max_output(const struct call *call) MUST_USE;
uint64_t command_max_output(const struct call *call);

/* Whether `allow_commands`, which may be NULL, has the program of `argv`. */
struct error *command_check_allowed(const json_t *allowed, const json_t *argv) MUST_USE;

/* Adds `stdout` and `stderr` to the answer, unless they were streamed. */
void command_attach_output(struct call *call, const struct outcome *outcome);

/* Starts the record of the call's `command` or `argv`. */
const struct command_record *command_record_call(struct sequence *sequence);

/* Adds what to run, where, as whom and with which variables. Then as sequence_send(), if allowed.
 */
void command_send(struct sequence *sequence, struct guest_request *request, sequence_next *next,
                  void *state);

/* Adds `process` to `answer`, if the command left something running. */
void command_put_process(json_t *answer, struct bytes result);

/*
 * Appends the two halves that were `kept` of `written` bytes, with a line between them, and without
 * the pieces of any character that the cut split.
 */
void command_mark_gap(struct buffer *text, struct bytes kept, uint64_t max_output,
                      uint64_t written);
