/* What a sandbox is started from. It is kept in the sandbox's folder, for each later start. */
#pragma once

#include "daemon/settings/settings.h"

struct plan {
    const struct settings *settings; /* without the values of `env` */
    char *persistent;                /* the folder of its persistent files, or NULL */
};

#define AUTO_PLAN __attribute__((cleanup(plan_clear)))

struct error *plan_save(const struct plan *plan, const char *folder) MUST_USE;
struct error *plan_load(const char *folder, struct plan *plan) MUST_USE;
void plan_clear(struct plan *plan);
