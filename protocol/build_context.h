/* A folder as the tar archive that a build starts from. It blocks: call it in a blocking job. */
#pragma once

#include "protocol/error.h"

/* Writes all but what .dockerignore excludes. After a failure, what was written is not whole. */
struct error *build_context_write(const char *folder, int output) MUST_USE;
