/* OPERATION_FOLLOW. A follower never slows its process: what it is too slow for is DROPPED. */
#pragma once

#include "daemon/guest/background/background.h"

/* Owns `stream` until it finishes it. */
void follower_start(struct background *process, struct stream *stream, struct bytes request);
