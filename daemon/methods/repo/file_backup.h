/*
 * Backs files up before a patch changes them, so that a failure can be undone. git and patch do
 * check first, but a full disk, a folder that cannot be written, or a kill can still stop them
 * halfway.
 */
#pragma once

#include "daemon/methods/repo/git.h"

struct file_backup;

typedef void file_backup_next(struct sequence *sequence, void *state);

/* `files` has their names as keys, relative to the call's `path`. `state` is for the callbacks. */
struct file_backup *file_backup_new(const json_t *files, void *state);
void file_backup_free(struct file_backup *backup); /* accepts NULL */

/* Saves the files, and adds the steps that would put them all back. */
void file_backup_save(struct sequence *sequence, struct file_backup *backup,
                      file_backup_next *next);

/* After a failure: leaves only the steps for files that did change, as others may be unwritable. */
void file_backup_narrow(struct sequence *sequence, struct file_backup *backup,
                        file_backup_next *next);
