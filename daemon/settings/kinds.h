/* The kinds of setting that are too small for a file of their own. */
#pragma once

#include "daemon/settings/value.h"

#define SETTING_MIN_SHM_SIZE (UINT64_C(64) << 10)

extern const struct value_kind setting_kind_pull;
extern const struct value_kind setting_kind_scratch;
extern const struct value_kind setting_kind_on_idle;
extern const struct value_kind setting_kind_shm_size;
extern const struct value_kind setting_kind_security_opt;
extern const struct value_kind setting_kind_cpus;
extern const struct value_kind setting_kind_memory;
extern const struct value_kind setting_kind_pids;
extern const struct value_kind setting_kind_disk;
extern const struct value_kind setting_kind_network;
extern const struct value_kind setting_kind_commands;
