/*
 * Runs a program and waits for it, in new namespaces if it asks. This goes around libc's fork(),
 * which is safe only where no other thread can hold a lock: call it in blocking_job_fork().
 */
#pragma once

#include "protocol/error.h"

struct child_options {
    /* Executes the program. What it writes, or else the error that it returns, is its report. */
    struct error *(*execute)(const void *argument);
    const void *argument;
    bool isolated; /* it is PID 1, with mounts of its own and the right to change them */
    bool lasting;  /* it has succeeded, and runs on, once it closes its report unwritten */
};

/* A `blocking_work_fn` for `child_options`. The report is its result, or its error. */
struct error *child_run(const void *argument, json_t **result) MUST_USE;
