/*
 * Parses the names of the files that a patch changes out of what git and patch print. Names are
 * bytes, and may be hostile.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "protocol/buffer.h"

/* Adds keys to the object `files`, from `git apply --numstat -z`. */
void patch_files_read_numstat(struct bytes output, json_t *files);

/* The same from `patch --dry-run`. Returns whether it names a file twice. */
bool patch_files_read_dry_run(struct bytes output, json_t *files);

/* A new object that also has each folder, before its content. A patch removes those it empties. */
json_t *patch_files_with_folders(const json_t *files);

/* At least the size of those names, which grows with the square of their depth. */
uint64_t patch_files_size_with_folders(const json_t *files);

/* Undoes git's quoting of a name in place, and returns it. */
char *patch_files_unquote(char *name);
