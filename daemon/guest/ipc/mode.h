/* The first argument with which the guest runs its own program. With none, it is PID 1. */
#pragma once

#define MODE_PROGRAM_NAME "sandboxd-guest"

#define MODE_WORKER "worker"

/* A login shell runs these, after its start-up files. See worker/exec/login.h. */
#define MODE_VARIABLES "variables"
#define MODE_PATH "path"
#define MODE_RUN "run"
