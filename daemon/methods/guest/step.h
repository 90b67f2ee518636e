/* One operation of a sequence: what to ask of the guest, and what came of it. */
#pragma once

#include "daemon/methods/service/service.h"
#include "protocol/guest.h"

#define STEP_DEFAULT_MAX_OUTPUT ((uint64_t)1 << 20)

/* The words of a step's `argv`. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* All of it is borrowed only while the step is handed over. What is left as zero is absent. */
struct step {
    /* OPERATION_EXEC if 0; or READ_FILE, WRITE_FILE, STAT, LIST_DIR, MAKE_DIR or REMOVE. */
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
    bool streams; /* output goes to the client as it comes, and is not kept */

    /* For the others. REMOVE is recursive, and LIST_DIR lists one entry. */
    const char *path;
    unsigned mode;

    /* A `file_error` is the outcome's `error`, and does not end the call. */
    bool may_fail;
    /* The deadline or a cancel kills it and is told in its outcome, and does not end the call. */
    bool survives_interrupt;
};

/* Borrowed while the callback runs. */
struct outcome {
    const struct error *error; /* only with `may_fail` */
    struct bytes result;       /* the guest's, as for command_ending() */
    struct bytes out, err;     /* past `max_output`, the first and last halves */
    uint64_t out_written;      /* more than `out.size` if some is missing */
    bool succeeded;            /* no error, and a command exited with 0 */
    bool interrupted;          /* the call was, by now */
    enum call_interrupt why;
};

/* Whether a step that `may_fail` found nothing at its path. */
bool step_is_missing(const struct outcome *outcome);

uint64_t step_max_output(const struct step *step);
bool step_has_input(const struct step *step);

/* Writes the guest's request. */
struct error *step_put(struct buffer *request, const struct step *step,
                       const struct sandbox *sandbox) MUST_USE;
