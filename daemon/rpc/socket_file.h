/* Creates the daemon's listening Unix socket. */
#pragma once

#include "protocol/error.h"

/*
 * Listens at `path` with mode 0660, making its folder if that is missing. It replaces a socket that
 * nobody serves, and never a live one or another kind of file. The caller owns `*listener`.
 */
struct error *socket_file_listen(const char *path, int *listener) MUST_USE;
