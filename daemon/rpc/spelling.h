/* Guesses what a misspelt name was meant to be. */
#pragma once

#include <stdbool.h>

/*
 * A name that `is_known`, and that differs from `name` by case, `-` for `_`, and at most one slip:
 * a letter added, dropped, changed or swapped. The caller frees it. NULL if there is none.
 */
char *spelling_suggest(const char *name, bool (*is_known)(const void *context, const char *name),
                       const void *context);
