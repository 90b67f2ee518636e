/*
 * In the containerd image store, BuildKit drops an image when it moves the image's last tag, even
 * under a running container, which can then not be committed. So there the image of each sandbox
 * has a second tag, `sandboxd-keep/OWNER:ID`. With other stores, all this does nothing.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct kept_images *kept_images_new(struct docker *docker);
void kept_images_free(struct kept_images *kept);

/* For the image of a container that was just made. NULL if there is nothing to wait for. */
struct job *kept_images_add(struct kept_images *kept, const char *id, job_done_fn *done,
                            void *context);

/* Containers or images have changed: soon, makes the tags match the containers that there are. */
void kept_images_review(struct kept_images *kept);

/* The same at once, and for the last time. NULL if there is nothing to wait for. */
struct job *kept_images_retire(struct kept_images *kept, job_done_fn *done, void *context);
