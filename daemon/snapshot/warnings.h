/* Says where a sandbox that starts from a snapshot will not find that snapshot's files. */
#pragma once

#include "daemon/state/snapshot_record.h"

/* A new array of sentences. `layer` is what the call itself names, of `settings`. */
json_t *snapshot_warnings(const struct snapshot *snapshot, const struct settings *settings,
                          const json_t *layer);
