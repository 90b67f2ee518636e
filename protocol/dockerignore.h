/* The rules of a .dockerignore file, as Docker reads them. Paths are relative to its folder. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

struct dockerignore;

/* A mistake is `invalid_params`, and names `file` and the line. The caller frees the result. */
struct error *dockerignore_parse(const char *file, struct bytes text, struct dockerignore **result)
    MUST_USE;
void dockerignore_free(struct dockerignore *ignore); /* accepts NULL */

bool dockerignore_excludes(const struct dockerignore *ignore, const char *path);

/* Whether a `!` rule might bring back something below an excluded folder. */
bool dockerignore_may_include_below(const struct dockerignore *ignore, const char *folder);
