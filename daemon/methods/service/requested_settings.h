/*
 * Works out a new sandbox's settings: those of the call's `profile` or `snapshot`, overridden by
 * the call's own, and checked against the policy.
 */
#pragma once

#include "daemon/methods/service/service.h"

struct requested_settings {
    char *profile;
    char *snapshot; /* its name, or NULL */
    json_t *start;  /* that snapshot, as a lease has it */
    json_t *layer;  /* what the call itself names */
    const struct settings *settings;
    json_t *warnings; /* sentences for the sandbox, or NULL */

    struct call *call;
    struct job *check;
    struct error *(*proceed)(void *context);
    void *context;
};

/*
 * Fills in `requested`, which starts as zeros, and runs `proceed` if the policy allows it. That is
 * at once, unless mounts must be examined first: an error then fails the call, which must have been
 * deferred. Clear `requested` whether this fails or not.
 */
struct error *requested_settings_from_call(const struct service *service, struct call *call,
                                           struct requested_settings *requested,
                                           struct error *(*proceed)(void *context), void *context)
    MUST_USE;

/* The same for a fork's copies, whose defaults are those of `source`. */
struct error *requested_settings_for_fork(const struct service *service, struct call *call,
                                          const struct lease *source,
                                          struct requested_settings *requested,
                                          struct error *(*proceed)(void *context), void *context)
    MUST_USE;

void requested_settings_clear(struct requested_settings *requested);

/* A new object, with which requested_settings_check_again() asks a later policy. */
json_t *requested_settings_note(const struct requested_settings *requested);
warm_check_fn requested_settings_check_again;

/* A new error: why a container could not be made from them, in the terms of the call. */
struct error *requested_settings_explain(const struct requested_settings *requested,
                                         const struct error *error);
