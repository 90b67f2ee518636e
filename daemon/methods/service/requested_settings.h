/*
 * The settings that a call asks for, from its `profile` or `snapshot` and its own, checked against
 * the policy.
 */
#pragma once

#include "daemon/methods/service/service.h"

struct recipe {
    char *profile;
    char *snapshot; /* its name, or NULL */
    json_t *layer;  /* what the call itself names */
    const struct settings *settings;
};

/* Fills in `recipe`, which starts as zeros. Clear it whether this fails or not. */
struct error *recipe_from_call(const struct service *service, const struct call *call,
                               struct recipe *recipe) MUST_USE;
void recipe_clear(struct recipe *recipe);

/* A new error: why a container could not be made from the recipe, in the terms of the call. */
struct error *recipe_explain(const struct recipe *recipe, const struct error *error);
