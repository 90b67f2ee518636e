/*
 * A `.env` file: lines of `NAME=value`, each perhaps after `export`. A value is bare, in single
 * quotes (as it stands) or in double quotes (with escapes), and only quotes span lines. Nothing is
 * expanded. An error starts with file and line, and quotes nothing from the file.
 */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

#define ENV_FILE_MAX_SIZE (1024 * 1024)

/* Makes a new object of names to strings, in which the last of a name wins. `path` is not read. */
struct error *env_file_parse(const char *path, struct bytes content, json_t **variables) MUST_USE;

/* The same, from a regular file. Anything else is refused without a wait. */
struct error *env_file_read(const char *path, json_t **variables) MUST_USE;
