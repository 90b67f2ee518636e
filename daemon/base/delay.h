/* A wait, as a job. */
#pragma once

#include <event2/event.h>

#include "daemon/base/job.h"

typedef void delay_fn(void *context);

/* With 0 seconds, it ends in the loop's next turn, after that turn's input has been read. */
struct job *delay_start(struct event_base *base, double seconds, delay_fn *done, void *context);
