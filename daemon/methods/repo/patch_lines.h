/* The lines of a patch, and where a hunk ends among them. */
#pragma once

#include "protocol/buffer.h"

/* A place in a patch that ends with a newline. */
struct patch_line {
    struct bytes text; /* with its newline; empty at the end */
    struct bytes rest;
    size_t number;
};

struct hunk_side {
    unsigned long start, count;
};

struct hunk {
    struct hunk_side old, new; /* by its lines, whatever its header says */
    bool is_miscounted;
    struct patch_line end; /* the line after it */
};

struct patch_line patch_line_first(struct bytes patch);
struct patch_line patch_line_next(struct patch_line line);

/* Without its LF or CRLF. */
struct bytes patch_line_content(struct patch_line line);

bool patch_line_starts(struct patch_line line, const char *prefix);

/* Whether it is the `---` of a file's header. */
bool patch_line_names_file(struct patch_line line);

/* For a line outside the hunks: whether it looks like a change, and not like prose. */
bool patch_line_is_change(struct patch_line line);

/* False unless `header` starts a hunk. */
bool patch_line_read_hunk(struct patch_line header, struct hunk *hunk);
