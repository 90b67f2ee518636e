/*
 * Serves a call by sending requests to a sandbox's guest, one after another, under the call's one
 * deadline. It waits for the sandbox, keeps it in use, and passes a cancel or the deadline on.
 *
 * Each of the method's callbacks leads to exactly one more request, or to sequence_answer() or
 * sequence_fail(). A request that fails or is interrupted ends the call without its callback,
 * unless the request says otherwise.
 *
 * However the call ends, its closing steps run first. They run when the client has gone away too,
 * so a sequence may outlive its call. The method's callbacks never do.
 */
#pragma once

#include "daemon/methods/guest/step.h"
#include "daemon/methods/service/service.h"

struct sequence;

typedef void sequence_next(struct sequence *sequence, void *state, const struct outcome *outcome);

struct sequence_kind {
    /* Runs when the sandbox is ready. */
    void (*begin)(struct sequence *sequence, void *state);
    /* Optional. Runs once, when no other callback can follow. The call may be gone. */
    void (*release)(void *state);
    /* Optional: makes the answer to give in place of `sandbox_lost`. */
    json_t *(*answer_if_lost)(const struct sandbox *sandbox);
    bool runs_commands; /* and so needs sequence_forwarded() */
    bool only_looks;    /* the sandbox still counts as idle */
    bool never_ends;    /* so parking does not wait for the call, which fails */
    bool takes_file_turn;
};

/* Serves `call`, whose `task_id` names the sandbox. Takes `state`, also if that fails. */
struct call_status sequence_start(struct call *call, struct service *service,
                                  const struct sequence_kind *kind, void *state);

/*
 * The same for a call that is one request, which this takes, and which survives an interrupt.
 * Without `finish`, the answer is an empty object.
 */
struct call_status sequence_start_single(struct call *call, struct service *service,
                                         struct guest_request *request, sequence_next *finish);

/* The same for one that goes on until it is cancelled, and so has no default timeout. */
struct call_status sequence_start_endless(struct call *call, struct service *service,
                                          struct guest_request *request);

/* The same for a file operation, which first waits its turn: see file_turn.h. */
struct call_status sequence_start_file(struct call *call, struct service *service,
                                       struct guest_request *request, sequence_next *finish);

/* Resizes the terminal of `target`. False if that is no call with a `tty`. */
bool sequence_resize(struct call *target, uint16_t rows, uint16_t columns);

struct call *sequence_call(const struct sequence *sequence);
struct sandbox *sequence_sandbox(const struct sequence *sequence);

/* The GUEST_VERSION of the sandbox's guest, once the sequence has begun. */
uint64_t sequence_guest_version(const struct sequence *sequence);

/* The variables of `forward_env`, as fields that go before a command's own. */
struct bytes sequence_forwarded(const struct sequence *sequence);

/*
 * From `begin`: makes the call a command, whose answer or error ends in a `command` event unless no
 * request was sent. The method may add to the record's `text`, or take the record and its event
 * over.
 */
struct command_record *sequence_record(struct sequence *sequence, const char *text);
struct command_record sequence_take_record(struct sequence *sequence);

/* Takes `request`. `next` gets `state`. */
void sequence_send(struct sequence *sequence, struct guest_request *request, sequence_next *next,
                   void *state);

/* The same for a step. With sequence_run(), `next` gets the method's state. */
void sequence_run(struct sequence *sequence, const struct step *step, sequence_next *next);
void sequence_run_with(struct sequence *sequence, const struct step *step, sequence_next *next,
                       void *state);

/* As call_answer() and call_fail(), once the closing steps have run. Neither frees `state` yet. */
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
