/* What `repo` names: `owner/name` on GitHub, an http(s) URL, or a path in the sandbox. */
#pragma once

#include "daemon/settings/host_pattern.h"

struct source {
    char *location; /* for git, unless it is a relative path; the caller frees it */
    bool is_remote;
    struct destination destination; /* if so */
};

bool source_read(const char *repo, struct source *source);
