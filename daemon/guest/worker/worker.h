/* The guest as a worker: a subreaper that carries out PID 1's requests, one at a time. */
#pragma once

int worker_main(void);
