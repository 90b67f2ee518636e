/* The first argument with which the guest runs its own program. With none, it is PID 1. */
#pragma once

#define MODE_PROGRAM_NAME "sandboxd-guest"

#define MODE_WORKER "worker"

/* A login shell runs these, once its start-up files have had their say. See worker/login.h. */
#define MODE_VARIABLES "variables"
#define MODE_PATH "path"
#define MODE_RUN "run"
