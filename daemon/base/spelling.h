/* Finding the name that a misspelt one was meant to be. */
#pragma once

#include <stddef.h>

/* Starts as `{.typed = ...}`. */
struct spelling {
    const char *typed;
    const char *nearest; /* borrowed; NULL while no name is close */
    size_t distance;
};

void spelling_consider(struct spelling *spelling, const char *name);

/* A new string: a question that offers the nearest name, or else a copy of `otherwise`. */
char *spelling_remedy(const struct spelling *spelling, const char *otherwise);
