/* Parses clone_repo's `repo`: `owner/name` on GitHub, an http(s) URL, or a path in the sandbox. */
#pragma once

#include "daemon/settings/host_pattern.h"

struct clone_source {
    char *location; /* for git, unless it is a relative path; the caller frees it */
    bool is_remote;
    struct destination destination; /* if so */
};

bool clone_source_parse(const char *repo, struct clone_source *source);

/* A new string: its location without a URL's user, password and query, which may be secret. */
char *clone_source_show(const struct clone_source *source);
