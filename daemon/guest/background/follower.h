/* OPERATION_FOLLOW: sends a background process's output. A slow reader may miss some: DROPPED. */
#pragma once

#include "daemon/guest/background/background.h"

/* Owns `stream` until it finishes it. */
void follower_start(struct background *process, struct stream *stream, struct bytes request);
