/* What a back end knows of an image. Immutable, and counted by reference. */
#pragma once

#include <jansson.h>

#include "daemon/settings/settings.h"

struct image {
    char *id;
    char *user;         /* NULL where the image names none */
    char *workdir;      /* likewise */
    json_t *entrypoint; /* strings, perhaps none */
    json_t *arguments;  /* likewise: its CMD */
    json_t *details;    /* what only its back end reads, or NULL */
};

/* Copies its arguments. An empty `user` or `workdir` is none, and so is a NULL list. */
const struct image *image_new(const char *id, const char *user, const char *workdir,
                              const json_t *entrypoint, const json_t *arguments,
                              const json_t *details);
const struct image *image_ref(const struct image *image);
void image_unref(const struct image *image); /* accepts NULL */

/* The workdir of a sandbox of this image, borrowed from either. It may start with `~`. */
const char *image_workdir(const struct image *image, const struct settings *settings);

/* What `run_entrypoint` starts, and where. The first is new, and the second borrowed. */
json_t *image_command(const struct image *image, const struct settings *settings);
const char *image_command_dir(const struct image *image, const struct settings *settings);
