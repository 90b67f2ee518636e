/*
 * Parses a tar archive that comes in pieces of any size. It is safe on hostile bytes, its memory is
 * bounded, and it makes no system call. What a name may be is for its caller to judge.
 */
#pragma once

#include "protocol/buffer.h"
#include "protocol/tar_format.h"

#define AUTO_TAR_READER __attribute__((cleanup(tar_reader_free_at)))

enum tar_event {
    TAR_NEEDS_INPUT, /* all of it is used up */
    TAR_ENTRY,       /* see tar_reader_entry(). A file's content follows, if its size is not 0 */
    TAR_CONTENT,     /* the next piece of that */
    TAR_FAULT,       /* see tar_reader_fault(). Nothing else follows */
};

struct tar_reader *tar_reader_new(void);
void tar_reader_free_at(struct tar_reader **variable); /* accepts NULL */

/* TAR_NOTE is otherwise a fault. */
void tar_reader_accept_notes(struct tar_reader *reader);

/* Takes bytes off `input`. For TAR_CONTENT, `content` is a part of those. */
enum tar_event tar_reader_next(struct tar_reader *reader, struct bytes *input,
                               struct bytes *content);

/* Says that no input follows. False, with a fault, unless the archive was whole. */
bool tar_reader_finish(struct tar_reader *reader);

/* Lent until the reader is called again after the entry's content. */
const struct tar_entry *tar_reader_entry(const struct tar_reader *reader);

/* One sentence, which may quote a name; or NULL. */
const char *tar_reader_fault(const struct tar_reader *reader);

/*
 * An entry's name or a hard link's target, without `.` and needless slashes, for the caller to
 * free. The top folder's is empty. NULL if it is absolute or has `..` in it.
 */
char *tar_reader_relative_name(const char *name);
