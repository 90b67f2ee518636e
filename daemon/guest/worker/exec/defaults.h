/*
 * Default variables: those that a command gets where neither image nor caller sets them. Some come
 * with the request, as DEFAULTs, and some follow from the way that the command is run.
 */
#pragma once

#include "protocol/buffer.h"

/*
 * The NAME=word of each that neither `request` nor `taken` has a VARIABLE for, and then NULL. The
 * caller frees the array, which borrows the strings.
 */
const char **defaults_find(struct bytes request, struct bytes taken);

/* As variables_collect(), with the defaults. */
char **defaults_collect(struct bytes request, const char *const *extra);

/* Whether `variable` is one of the request's defaults, with that value. */
bool defaults_include(struct bytes request, const char *variable);
