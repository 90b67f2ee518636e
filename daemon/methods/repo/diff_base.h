/* Finds the commit that `diff` compares with, and tells of commits that this choice would hide. */
#pragma once

#include "daemon/methods/repo/git.h"

/* Its owner sets the first three, and frees `name`. */
struct diff_base {
    json_t *warnings;
    void (*next)(struct sequence *sequence, void *state);
    void *state;
    char *name; /* the full hash */
    int64_t since;
};

void diff_base_find(struct sequence *sequence, struct diff_base *base);
