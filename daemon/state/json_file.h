/* Small files of JSON, each named by an open folder and a name in it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "protocol/error.h"

/*
 * Makes a file hold `value`, and then blanks if that is less than `size` bytes. It uses the room
 * that the file already has. False, with errno, leaves no file.
 */
bool json_file_write(int folder, const char *name, const json_t *value, size_t size);

/* The error is `file_error` if the file cannot be read, as opposed to being damaged. */
struct error *json_file_read(int folder, const char *name, json_t **value) MUST_USE;

/* A new array of the names in a folder, or NULL with errno: a part of them would mislead. */
json_t *json_file_list(int folder);

/* A file's name less this suffix, which the caller frees, or NULL if it has another. */
char *json_file_stem(const char *file, const char *suffix);
