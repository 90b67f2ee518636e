/*
 * Runs `git add --all` into a temporary index and object store, so that the work tree can be
 * compared or merged without writing to the repository.
 */
#pragma once

#include "daemon/methods/repo/git.h"

/* Fills a new one. `next` gets `state`, and the outcome of the git step that failed, or else of the
 * last. */
struct temp_index *temp_index_fill(struct sequence *sequence, sequence_next *next, void *state);
void temp_index_free(struct temp_index *index); /* accepts NULL */

/* For git steps that are to use it. */
const json_t *temp_index_variables(const struct temp_index *index);

/* Objects with folders as keys: the repositories that it leaves out, and its submodules. */
const json_t *temp_index_nested(const struct temp_index *index);
const json_t *temp_index_submodules(const struct temp_index *index);

/* A step that prints, as a patch, how the temporary index differs from `base`. */
void temp_index_diff(struct sequence *sequence, const struct temp_index *index, const char *base,
                     sequence_next *next);

/* Fails the call unless that step printed a whole patch. */
bool temp_index_check_diff(struct sequence *sequence, const struct outcome *outcome);
