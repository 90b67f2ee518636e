/* The rules that bind one setting to another. */
#pragma once

#include "daemon/settings/settings.h"

/* Where two settings clash, the error names one that `layer` gives. */
struct error *consistency_check(const struct settings *settings, const json_t *layer) MUST_USE;

/* The size of /dev/shm for `settings`, made from `base` by a layer that does not name one. */
uint64_t consistency_fit_shm(const struct settings *settings, const struct settings *base,
                             uint64_t wanted);
