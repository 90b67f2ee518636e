/* The local folder that `put` copies. It reports what cannot be copied once, however often walked.
 */
#pragma once

#include <sys/stat.h>

#include "client/sandboxctl/copy/transfer.h"
#include "protocol/buffer.h"

/* The largest file that is read at once. */
#define SOURCE_SMALL_FILE ((size_t)64 << 10)

struct source {
    struct transfer *transfer;
    const char *local; /* with no slash at its end */
    const char *remote;
    json_t *reported; /* an object, whose keys are local paths */
};

/* A file, a folder or a link. */
struct source_entry {
    const char *local;
    const char *relative; /* empty for the top */
    const char *remote;
    const struct stat *status;
    const char *target; /* of a link */
};

/* Returns whether to go on: below a folder, or at all if the entry is anything else. */
typedef bool source_visitor(void *context, const struct source_entry *entry);

/* Visits all that is not excluded, each folder before what is in it. */
void source_walk(struct source *source, source_visitor *visit, void *context);

/*
 * Opens a file, and reads it into `start`: all of it, or one byte more than SOURCE_SMALL_FILE.
 * Returns -1, having reported why, if it cannot.
 */
int source_open(struct source *source, const struct source_entry *entry, struct buffer *start);
