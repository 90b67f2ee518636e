/* Reads a small text file of an image, through a container that is not running. */
#pragma once

#include "daemon/backend/docker/api/context.h"

/* `text` is empty where there is no regular file, and NULL with an error. */
typedef void image_file_fn(void *context, const struct error *error, const char *text);

struct job *image_file_read(struct docker *docker, const char *container, const char *path,
                            image_file_fn *done, void *context);
