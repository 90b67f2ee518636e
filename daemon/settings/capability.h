/* Linux capabilities by name. */
#pragma once

#include "daemon/settings/value.h"

/* "CHOWN" for CAP_CHOWN, or NULL past the last one. */
const char *capability_name(unsigned number);

/* Takes a name in either case, with or without `CAP_`. Returns -1 for an unknown one. */
int capability_number(const char *name);

/* Lists of names, as `cap_add` and `cap_drop` take them. `ALL` is understood. */
extern const struct value_kind capability_list;

/* Bit n is capability n. */
struct capability_sets {
    uint64_t held;
    uint64_t dropped;
};

/* Of a canonical list, or of NULL. */
uint64_t capability_mask(const json_t *names);

/* A new list. */
json_t *capability_names(uint64_t mask);

/* Either list may be NULL. A name counts for more than `ALL`, and else a drop for more than an add.
 */
struct capability_sets capability_change(struct capability_sets sets, const json_t *add,
                                         const json_t *drop);
