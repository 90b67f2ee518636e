/*
 * A call that is several requests to a guest, one after another, under the call's one deadline.
 *
 * Each of the method's callbacks ends by calling exactly one of sequence_run(), sequence_answer()
 * and sequence_fail(). A step that fails or is interrupted ends the call without its callback,
 * unless the step says otherwise.
 *
 * However the call ends, its closing steps run first. They run when the client has gone away too,
 * so a sequence may outlive its call. The method's callbacks never do.
 */
#pragma once

#include "daemon/methods/guest/step.h"

/* For each step that starts when the call is already interrupted, and each closing step. */
#define SEQUENCE_LATE_SECONDS 30.0

struct sequence;

typedef void sequence_next(struct sequence *sequence, void *state, const struct outcome *outcome);

struct sequence_kind {
    /* Runs when the sandbox is ready. */
    void (*begin)(struct sequence *sequence, void *state);
    /* Runs once, when no other callback can follow. The call may be gone. */
    void (*release)(void *state);
};

/* Serves `call`, whose `task_id` names the sandbox. Takes `state`, also if that fails. */
struct call_status sequence_start(struct call *call, struct service *service,
                                  const struct sequence_kind *kind, void *state);

/* Frees the sequences that have outlived their calls. */
void sequence_close_all(struct service *service);

struct call *sequence_call(const struct sequence *sequence);
struct sandbox *sequence_sandbox(const struct sequence *sequence);

void sequence_run(struct sequence *sequence, const struct step *step, sequence_next *next);

/* The same for a helper, whose `next` gets its own state in place of the method's. */
void sequence_run_with(struct sequence *sequence, const struct step *step, sequence_next *next,
                       void *state);

/* As call_answer() and call_fail(), once the closing steps have run. */
void sequence_answer(struct sequence *sequence, json_t *result);
void sequence_fail(struct sequence *sequence, struct error *error);

/*
 * Closing steps. Those that undo run first, in the order given, and if one fails the call says so
 * in place of its answer. To remove what is not there is no failure.
 */
void sequence_add_undo(struct sequence *sequence, const struct step *step);
void sequence_forget_undo(struct sequence *sequence);

/* A path in /tmp that nothing has yet, and that the last closing step removes. It is borrowed. */
const char *sequence_scratch(struct sequence *sequence, const char *user);
