/* Finds what only BuildKit can do in a Dockerfile, and the classic builder would pass over. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

/* An `unsupported` that names the first such thing and its line, or NULL. */
struct error *dockerfile_check(const char *path, struct bytes text) MUST_USE;
