/*
 * Writing below a folder, for names that a sandbox chose. Each call is relative to a descriptor and
 * takes one name at a time, and none follows a link. Those that fail set errno.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Whether these bytes name one thing in a folder. Every name given below must pass this. */
bool beneath_is_name(const char *name, size_t size);

/* Opens the folder at `path`: names between slashes, or empty for `root`. The caller closes it. */
int beneath_open_folder(int root, const char *path);

/* Makes a private folder, in place of a link if there is one. An existing folder will do. */
bool beneath_make_folder(int folder, const char *name);

/* Makes a link, in place of anything but a folder. */
bool beneath_make_link(int folder, const char *name, const char *target);

/* Sets the permission bits alone. A file system that has none is no failure. */
bool beneath_set_mode(int fd, mode_t mode);

/* A file that has a temporary name until it is whole. It does not need `folder` to stay open. */
struct beneath_file;

struct beneath_file *beneath_file_new(int folder, const char *name);
bool beneath_file_write(struct beneath_file *file, const void *data, size_t size);

/* Puts it in place of anything but a folder, so no other name of an old file sees the content. */
bool beneath_file_commit(struct beneath_file *file, mode_t mode);

/* Accepts NULL. Discards a file that was not committed. */
void beneath_file_free(struct beneath_file *file);
