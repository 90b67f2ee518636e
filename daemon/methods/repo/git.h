/* Running git, and other tools, for the methods that work on a repository. */
#pragma once

#include "daemon/methods/guest/sequence.h"

/* The commit that clone_repo checked out. */
#define GIT_BASE_REF "refs/sandboxd/base"

#define GIT_SUBMODULE_MODE "160000"
#define GIT_MAX_LISTING ((uint64_t)64 << 20)

/* A mounted project belongs to another user, and the sandbox is the boundary. */
#define GIT(...) WORDS("git", "-c", "safe.directory=*", __VA_ARGS__)

/* The call's `path`. */
const char *git_path(const struct sequence *sequence);

/*
 * New variables for a step in that folder. They make it the top of the work tree, so that git never
 * finds a repository above it, and silently leaves out the files that a patch names from the top.
 */
json_t *git_variables(void);

/* Runs `step` in that folder, with those variables unless it has others. */
void git_run(struct sequence *sequence, struct step step, sequence_next *next);
void git_run_with(struct sequence *sequence, struct step step, sequence_next *next, void *state);

/* Leaves word that the call's `path` may be half changed, for the sandbox's revival to pass on. */
void git_announce_change(struct sequence *sequence, const char *method, sequence_next *next);

/* What a step printed, standard error first. The caller frees it. */
char *git_output(const struct outcome *outcome);

/* Fails the call if `program` could not be started, or was killed. Returns true if it ran. */
bool git_check_ran(struct sequence *sequence, const struct outcome *outcome, const char *program);

/* The same, and a `git_error` if it failed. `goal` goes after "cannot". */
bool git_check(struct sequence *sequence, const struct outcome *outcome, const char *program,
               const char *goal);

/* The same for git's listing of files, which must be whole. */
bool git_check_listing(struct sequence *sequence, const struct outcome *outcome);

/* Adds the folders in the output of `ls-files -z` to the keys of `folders`. */
void git_add_folders(struct bytes listing, json_t *folders);

/* A new `git_error`. */
struct error *git_error(const char *goal, const char *output);

bool git_is_object_name(const char *text);

/* The object name that a step printed, for the caller to free, or NULL. */
char *git_object_name(const struct outcome *outcome);

/* An `invalid_params` if the parameter could be taken for an option. */
struct error *git_check_word(const struct call *call, const char *name) MUST_USE;
