/* Profiles: the built-in ones and the file's, each laid over the one that it inherits. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/document.h"

/* Fills in `config->profiles`, given its `default_profile`. The caller frees them even on failure.
 */
struct error *profiles_build(const struct document *document, struct config *config) MUST_USE;

/* NULL if `name` is a profile. Else the error for `key`, which named it. */
struct error *profiles_check_name(const struct config *config, const char *key, const char *name)
    MUST_USE;
