/* The settings that a call asks for, from its `profile` and its own, checked against the policy. */
#pragma once

#include "daemon/methods/service.h"

struct recipe {
    char *profile;
    json_t *layer; /* what the call itself names */
    const struct settings *settings;
};

/* Fills in `recipe`, which starts as zeros. Clear it whether this fails or not. */
struct error *recipe_from_call(const struct service *service, const struct call *call,
                               struct recipe *recipe) MUST_USE;
void recipe_clear(struct recipe *recipe);
