/* Reads the [policy] section. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/document.h"

/* Fills in `config->policy`, given its profiles. The caller frees it even on failure. */
struct error *policy_section_read(const struct document *document, struct config *config) MUST_USE;
void policy_section_free(struct policy *policy); /* accepts NULL */
