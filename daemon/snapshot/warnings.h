/* Says where a sandbox that starts from a snapshot will not find that snapshot's files. */
#pragma once

#include "daemon/state/snapshot_record.h"
#include "protocol/buffer.h"

/* A new array of sentences. `layer` is what the call itself names, of `settings`. */
json_t *snapshot_warnings(const struct snapshot *snapshot, const struct settings *settings,
                          const json_t *layer);

/* Adds a bounded number of the sentences in the result of a guest that saved or took in files. */
void snapshot_warnings_add(json_t *warnings, struct bytes result);
