/*
 * Writing below a folder, for names that a sandbox chose. Each call is relative to a descriptor and
 * takes one name at a time, and none follows a link. Those that fail set errno.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Whether these bytes name one thing in a folder. Every name given below must pass this. */
bool safe_path_is_name(const char *name, size_t size);

/* Opens the folder at `path`: names between slashes, or empty for `root`. The caller closes it. */
int safe_path_open_folder(int root, const char *path);

/* Makes a private folder, in place of a link if there is one. An existing folder will do. */
bool safe_path_make_folder(int folder, const char *name);

/* Makes a link, in place of anything but a folder. */
bool safe_path_make_link(int folder, const char *name, const char *target);

/* Sets the permission bits alone. A file system that has none is no failure. */
bool safe_path_set_mode(int fd, mode_t mode);

/* A file that has a temporary name until it is whole. It does not need `folder` to stay open. */
struct safe_path_file;

struct safe_path_file *safe_path_file_new(int folder, const char *name);
bool safe_path_file_write(struct safe_path_file *file, const void *data, size_t size);

/* Puts it in place of anything but a folder, so no other name of an old file sees the content. */
bool safe_path_file_commit(struct safe_path_file *file, mode_t mode);

/* Accepts NULL. Discards a file that was not committed. */
void safe_path_file_free(struct safe_path_file *file);
