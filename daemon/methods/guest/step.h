/* A short way to write the commands and file operations that a method runs on its own account. */
#pragma once

#include "daemon/methods/guest/guest_request.h"

#define STEP_DEFAULT_MAX_OUTPUT ((uint64_t)1 << 20)

/* The words of a step's `argv`. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* All of it is borrowed only while the step is handed over. What is left as zero is absent. */
struct step {
    /* Unless it has `argv`: READ_FILE, WRITE_FILE, STAT, LIST_DIR, MAKE_DIR or REMOVE. */
    enum operation operation;
    const char *user;
    struct bytes input;  /* a command's standard input, or what to write */
    uint64_t max_output; /* of each stream, or of a file; STEP_DEFAULT_MAX_OUTPUT if 0 */

    /* For a command, which `allow_commands` does not bind. */
    const char *const *argv; /* ends with NULL */
    const json_t *arguments; /* an array of further words */
    const char *cwd;
    const char *session;
    const json_t *env;
    bool merge_stderr;

    /* For the others. REMOVE is recursive, and LIST_DIR lists one entry. */
    const char *path;
    unsigned mode;

    bool streams, may_fail, survives_interrupt; /* as in a guest_request */
};

/* `forwarded` is as from sequence_forwarded(). */
struct guest_request step_to_request(const struct step *step, struct bytes forwarded);

/* Whether a step that `may_fail` found nothing at its path. */
bool step_is_missing(const struct outcome *outcome);
