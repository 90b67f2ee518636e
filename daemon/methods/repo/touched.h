/* The files that a patch touches, as the tools report them. Names are bytes, and may be hostile. */
#pragma once

#include <jansson.h>

#include "protocol/buffer.h"

/* Each adds keys to the object `files`. */
void touched_read_numstat(struct bytes output, json_t *files); /* git apply --numstat -z */
void touched_read_dry_run(struct bytes output, json_t *files); /* patch --dry-run */
