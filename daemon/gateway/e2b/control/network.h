/*
 * The SDKs ask for the whole internet unless they are told otherwise, so that asks for nothing: the
 * profile decides. A request for less is honoured, or refused.
 */
#pragma once

#include "protocol/error.h"

/* Adds to `params` the settings for what the body of a create asks. */
struct error *network_read(json_t *body, json_t *params) MUST_USE;

/* Once the sandbox's settings are known: refuses what they do not honour of that body. */
struct error *network_check_outcome(const json_t *body, const json_t *settings) MUST_USE;

/* A new object of the fields that describe a sandbox's network. */
json_t *network_describe(const json_t *settings);
