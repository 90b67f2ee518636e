/* A template is one of the caller's snapshots, or else a profile. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether it is what one of the SDKs asks for when it is told of none. */
bool template_is_default(const char *template);

/* The name of its snapshot or profile, without the tag that E2B's names may have. Free it. */
char *template_resolve(const char *template);

/* The template that a sandbox started from, and the name by which E2B's users know that. */
const char *template_of(const json_t *sandbox);
const char *template_alias(const json_t *sandbox);
