/* The names of images: `[REGISTRY/]PATH[:TAG][@DIGEST]`, or an id. */
#pragma once

#include "daemon/settings/value.h"

#define IMAGE_NAME_HUB "docker.io"

/* A name keeps its spelling, but every spelling of the default image becomes the usual one. */
extern const struct value_kind image_name_kind;

/* Names in which `*` stands for any text. */
extern const struct value_kind image_name_pattern_list;

/* The parts that a pull takes. The caller frees what each of these three returns. */
char *image_name_registry(const char *name);
char *image_name_repository(const char *name); /* as it was spelt, with its registry */
char *image_name_version(const char *name);    /* the digest, else the tag, else `latest` */

/* `python`, `python:latest` and `docker.io/library/python` are the same. */
bool image_name_same(const char *one, const char *other);

/* Whether an engine could take the name for an image's id, or for the start of one. */
bool image_name_may_be_id(const char *name);

bool image_name_is_snapshot(const char *name);

/* A new name for what `build` made for a caller, from digits for each. No wildcard admits it. */
char *image_name_of_build(const char *caller, const char *digest);
bool image_name_is_build_of(const char *name, const char *caller);

/* `invalid_params` for `param`, unless this is a name or an id. */
struct error *image_name_check(const char *param, const char *name) MUST_USE;

/*
 * A `*` never reaches into another registry, unless the pattern starts with it. Nor does it stand
 * for a digest's `@`, or admit one of the daemon's own images.
 */
bool image_name_matches(const char *pattern, const char *name);
