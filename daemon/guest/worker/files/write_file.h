#pragma once

#include "daemon/guest/ipc/work.h"
#include "daemon/guest/worker/files/atomic_file.h"

/* WORKER_WRITE_FILE: reads all of its input, and only then touches the file. */
work_fn write_file;

/* WORKER_UNDO: tidies up after a worker that died in the above. */
work_fn write_file_undo;

/* Writes the content into `atomic`. Fails with errno. */
typedef bool write_file_fill_fn(void *context, struct atomic_file *atomic,
                                struct disk_reservation *reservation);

/*
 * As write_file() does, for a part of another request, but other names of an old file keep the old
 * content. It ends in PHASE_COMMITTED, or with errno.
 */
bool write_file_from(struct disk_reservation *reservation, const char *path, mode_t mode,
                     write_file_fill_fn *fill, void *context);
