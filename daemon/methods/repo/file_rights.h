/* Keeps the owners and permissions of patched files. git and patch replace a file with a new one.
 */
#pragma once

#include "daemon/methods/repo/git.h"

struct file_rights;

typedef void file_rights_next(struct sequence *sequence, void *state);

/*
 * `files` is as for file_backup_new(), and `old_names` as in a patch_text. What cannot be kept is
 * told in `notes`. The last three are borrowed.
 */
struct file_rights *file_rights_new(const json_t *files, const json_t *old_names,
                                    struct buffer *notes, void *state);
void file_rights_free(struct file_rights *rights); /* accepts NULL */

void file_rights_save(struct sequence *sequence, struct file_rights *rights,
                      file_rights_next *next);
void file_rights_restore(struct sequence *sequence, struct file_rights *rights,
                         file_rights_next *next);
