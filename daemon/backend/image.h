/* What a back end knows of an image. Immutable, and counted by reference. */
#pragma once

struct image {
    char *id;
    char *user;    /* NULL where the image names none */
    char *workdir; /* likewise */
};

/* Copies its arguments. An empty `user` or `workdir` is none. */
const struct image *image_new(const char *id, const char *user, const char *workdir);
const struct image *image_ref(const struct image *image);
void image_unref(const struct image *image); /* accepts NULL */
