/* Finds the changes in a work tree that its patch does not hold, and names them in warnings. */
#pragma once

#include "daemon/methods/repo/temp_index.h"

/* Its owner sets all of it, and all is borrowed. */
struct omissions {
    json_t *warnings;
    void (*next)(struct sequence *sequence, void *state);
    void *state;
    const struct temp_index *index;
    const char *base;
};

/* Takes up what git said while it filled the index, such as that it cannot read a folder. */
void omissions_add_remarks(json_t *warnings, const struct outcome *filling);

void omissions_find(struct sequence *sequence, struct omissions *omissions);
