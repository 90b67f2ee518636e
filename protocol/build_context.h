/* A folder as the tar archive that a build starts from. All of it blocks. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

#define BUILD_CONTEXT_MAX_GIB 8
#define BUILD_CONTEXT_MAX_BYTES ((int64_t)BUILD_CONTEXT_MAX_GIB << 30)
#define BUILD_CONTEXT_MAX_ENTRIES 1000000
#define BUILD_CONTEXT_DOCKERFILE "Dockerfile"
#define BUILD_CONTEXT_IGNORE_FILE ".dockerignore"

struct build_context {
    const char *folder;
    const char *dockerfile; /* absolute, or relative to the folder */
    const char *text;       /* to build in place of that file's, or NULL */
    const char *param;      /* that errors name */
    const char *shown;      /* what errors call the folder; NULL where its path means nothing */
};

/* Each gives a string that the caller frees. The rules are those of the ignore file, if any. */
struct error *build_context_read_dockerfile(const struct build_context *context, char **text)
    MUST_USE;
struct error *build_context_read_rules(const struct build_context *context, char **text) MUST_USE;

/* The Dockerfile's name in the archive, a constant. */
const char *build_context_dockerfile_name(const struct build_context *context);

/* Writes all but what the rules exclude. After a failure, what was written is not whole. */
struct error *build_context_write(const struct build_context *context, int output) MUST_USE;

/* Finds the failures of that, without reading the files' contents. */
struct error *build_context_check(const struct build_context *context) MUST_USE;
