/* The file `engine` in the state directory: the address of the engine that its records are about.
 */
#pragma once

#include "protocol/error.h"

/*
 * NULL if the directory has no records, and is free to follow another engine. Else the address,
 * which the caller frees. It is empty if none was noted, as by the first release.
 */
char *engine_note_read(const char *state_dir);

/* True of a directory that the first release made. That kept no record of persistent files. */
bool engine_note_is_missing(const char *state_dir);

/* `address` may be NULL, while no engine has been found. */
struct error *engine_note_write(const char *state_dir, const char *address) MUST_USE;
