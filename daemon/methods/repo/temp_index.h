/*
 * The work tree as it is now, in an index and an object store of the call's own. The repository is
 * only read.
 */
#pragma once

#include "daemon/methods/repo/git.h"

/* `next` gets `state`, and the outcome of the git step that failed, or else of the last. */
struct stage *stage_fill(struct sequence *sequence, sequence_next *next, void *state);
void stage_free(struct stage *stage); /* accepts NULL */

/* For git steps that are to use it. */
const json_t *stage_variables(const struct stage *stage);

/* A step that prints, as a patch, how the stage differs from `base`. */
void stage_diff(struct sequence *sequence, const struct stage *stage, const char *base,
                sequence_next *next);

/* Fails the call unless that step printed a whole patch. */
bool stage_check_diff(struct sequence *sequence, const struct outcome *outcome);
