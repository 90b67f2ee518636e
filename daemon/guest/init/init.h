/* The guest as PID 1. */
#pragma once

/* Serves the channel, and exits when it ends. */
_Noreturn void init_run(void);
