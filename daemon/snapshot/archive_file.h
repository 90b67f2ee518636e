/*
 * A stored archive, as a stream of bytes. A process of its own writes or reads the file, so that
 * the loop never waits for the disk. Nothing here looks at the bytes, which a guest has chosen.
 */
#pragma once

#include <event2/event.h>

#include "protocol/buffer.h"
#include "protocol/error.h"

struct archive_file;

/* All come from the loop. Only `done` may free the file. */
struct archive_file_handler {
    /* All is read, or written and synced; or it has failed. Nothing follows. */
    void (*done)(void *context, const struct error *error);
    /* For a writer: archive_file_write() returned false, and there is room again. */
    void (*drained)(void *context);
    /* For a reader. False asks for no more until archive_file_resume(). */
    bool (*data)(void *context, struct bytes bytes);
};

/* The first makes a new file to write, and the second reads one. */
struct error *archive_file_create(struct event_base *base, const char *path,
                                  const struct archive_file_handler *handler, void *context,
                                  struct archive_file **made) MUST_USE;
struct error *archive_file_open(struct event_base *base, const char *path,
                                const struct archive_file_handler *handler, void *context,
                                struct archive_file **opened) MUST_USE;

/* Stops what has not finished, and leaves the file as it is. Accepts NULL. */
void archive_file_free(struct archive_file *file);

/* Always takes `bytes`. False asks for no more until `drained`. */
bool archive_file_write(struct archive_file *file, struct bytes bytes);
void archive_file_end(struct archive_file *file);

void archive_file_resume(struct archive_file *file);

/* The name is gone at once, and the room soon after. There may be no such file. */
void archive_file_remove(struct event_base *base, const char *path);
