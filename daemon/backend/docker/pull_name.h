/* An image's name, in the parts that a pull takes. */
#pragma once

#include <stdbool.h>

#define PULL_NAME_HUB "docker.io"

/* The caller frees what each of these three returns. */
char *pull_name_registry(const char *name);
char *pull_name_repository(const char *name);
char *pull_name_version(const char *name); /* the digest, else the tag, else `latest` */

/*
 * False for ids, the default image and the daemon's own. Anyone could publish an image under such
 * a name, and it would not be the one that is meant.
 */
bool pull_name_is_pullable(const char *name);
