/*
 * Reads a patch before git and patch do. Both skip what they do not understand, such as the lines
 * past a hunk's count, and report success.
 */
#pragma once

#include <jansson.h>

#include "protocol/buffer.h"

enum patch_reading {
    PATCH_EXACT,
    PATCH_REPAIRED,  /* wrong counts and modes are corrected */
    PATCH_TEXT_ONLY, /* and binary files that come without their content are left out */
};

struct patch_text {
    struct buffer text;  /* what to apply */
    struct buffer notes; /* lines for the caller: what was corrected, left out or refused */
    json_t *old_names;   /* of renamed files, by their new names */
    bool lacks_binaries;
};

/* Replaces what `patch` holds, which starts as zeros. False if it must not be applied. */
bool patch_text_read(struct patch_text *patch, struct bytes input, enum patch_reading reading);
void patch_text_clear(struct patch_text *patch);
