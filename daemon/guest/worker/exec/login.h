/*
 * Login shells. Once its start-up files are read, the shell runs the guest's own program from a
 * descriptor, so the image needs no other, and nothing that was printed is ever parsed.
 */
#pragma once

#include "daemon/guest/ipc/work.h"

#define LOGIN_PROGRAM_FD 8
#define LOGIN_PROGRAM "/proc/self/fd/8"
/* A file in memory, in which that program leaves its answer. */
#define LOGIN_ANSWER_FD 9
/* The variable that carries PATH past start-up files that would reset it. */
#define LOGIN_KEPT_PATH "SANDBOXD_PATH"

/* WORKER_LOGIN. */
work_fn login_take_variables;

/* MODE_VARIABLES: answers with its environment. */
int login_variables_main(void);

/* MODE_PATH: prints PATH, merged with the one that was kept. */
int login_path_main(void);

/* MODE_RUN: becomes `arguments`, or answers with the errno, as an int. */
int login_run_main(char **arguments);
