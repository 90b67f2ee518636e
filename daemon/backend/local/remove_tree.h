/* Removal of files that hostile code made. */
#pragma once

#include "protocol/error.h"

/*
 * Removes a folder of any depth, whatever its modes, and follows no link. It blocks. No process may
 * be left that can change the folder. One that is missing is no failure.
 */
struct error *remove_tree(const char *path) MUST_USE;
