#include "daemon/settings/table.h"

#include <string.h>

/* make generate: kinds */
#include "daemon/settings/capability.h"
#include "daemon/settings/command.h"
#include "daemon/settings/hardware.h"
#include "daemon/settings/host_name.h"
#include "daemon/settings/host_pattern.h"
#include "daemon/settings/image_name.h"
#include "daemon/settings/kinds.h"
#include "daemon/settings/mount.h"
#include "daemon/settings/path.h"
#include "daemon/settings/port.h"
#include "daemon/settings/tmpfs.h"
#include "daemon/settings/user.h"
#include "daemon/settings/value.h"
#include "daemon/settings/variables.h"
/* end of kinds */

#define FIELD(name, kind) {#name, &(kind)}, offsetof(struct settings, name)
#define NO_FIELD(name, kind) {#name, &(kind)}, SETTING_NO_FIELD

static const struct setting table[] = {
    /* make generate: settings */
    {FIELD(image, image_name_kind), "\"sandboxd/base\"", MERGE_SOURCE, NOT_FIXED, RULE_IMAGE},
    {FIELD(pull, setting_kind_pull), "\"missing\"", MERGE_REPLACE, NOT_FIXED, RULE_TIGHTEST,
     "\"never\""},
    {FIELD(dockerfile_dir, path_on_host), "null", MERGE_SOURCE, NOT_FIXED, RULE_CLEAR},
    {FIELD(run_entrypoint, value_flag), "false", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {FIELD(workdir, path_workdir), "null", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {FIELD(user, user_kind), "null", MERGE_REPLACE, FIXED_AT_START, RULE_USER},
    {FIELD(read_only, value_flag), "false", MERGE_REPLACE, FIXED_AT_START, RULE_TIGHTEST, "true"},
    {FIELD(scratch, setting_kind_scratch), "\"disk\"", MERGE_REPLACE, FIXED_AT_START, RULE_TIGHTEST,
     "\"memory\""},
    {FIELD(tmpfs, tmpfs_list), "[]", MERGE_REPLACE, FIXED_AT_START, RULE_NO_CHANGE},
    {FIELD(shm_size, setting_kind_shm_size), "268435456", MERGE_REPLACE, FIXED_AT_START,
     RULE_LOWER},
    {NO_FIELD(cap_add, capability_list),
     "[\"CHOWN\",\"DAC_OVERRIDE\",\"FOWNER\",\"KILL\",\"SETGID\",\"SETUID\"]", MERGE_CAPABILITIES,
     FIXED_AT_START, RULE_FEWER},
    {NO_FIELD(cap_drop, capability_list), "[]", MERGE_CAPABILITIES, NOT_FIXED, RULE_ANY},
    {FIELD(security_opt, setting_kind_security_opt), "[]", MERGE_REPLACE, FIXED_AT_START,
     RULE_NO_CHANGE},
    {FIELD(runtime, value_name), "null", MERGE_REPLACE, FIXED_AT_START, RULE_NO_CHANGE},
    {FIELD(cpus, setting_kind_cpus), "2", MERGE_REPLACE, FIXED_AT_START, RULE_LOWER},
    {FIELD(memory, setting_kind_memory), "2147483648", MERGE_REPLACE, FIXED_AT_START, RULE_LOWER},
    {FIELD(pids, setting_kind_pids), "1024", MERGE_REPLACE, FIXED_AT_START, RULE_LOWER},
    {FIELD(disk, setting_kind_disk), "10737418240", MERGE_REPLACE, FIXED_AT_START, RULE_LOWER},
    {FIELD(network, setting_kind_network), "\"none\"", MERGE_REPLACE, FIXED_AT_START, RULE_NETWORK},
    {FIELD(allow_hosts, host_pattern_list), "[]", MERGE_REPLACE, NOT_FIXED, RULE_HOSTS},
    {FIELD(ports, port_list), "[]", MERGE_REPLACE, FIXED_AT_START, RULE_PORTS},
    {FIELD(mounts, mount_list), "[]", MERGE_REPLACE, FIXED_AT_START, RULE_MOUNTS},
    {FIELD(persistent, value_flag), "false", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {FIELD(env, variables_env), "{}", MERGE_BY_KEY, NOT_FIXED, RULE_ANY},
    {FIELD(forward_env, variables_name_list), "[]", MERGE_REPLACE, NOT_FIXED, RULE_FEWER},
    {FIELD(allow_commands, setting_kind_commands), "null", MERGE_REPLACE, NOT_FIXED, RULE_FEWER},
    {FIELD(exec_timeout, value_seconds), "60", MERGE_REPLACE, NOT_FIXED, RULE_ANY},
    {FIELD(idle_timeout, value_seconds), "3600", MERGE_REPLACE, NOT_FIXED, RULE_LOWER},
    {FIELD(max_lifetime, value_seconds), "0", MERGE_REPLACE, NOT_FIXED, RULE_LOWER},
    {FIELD(labels, variables_labels), "{}", MERGE_BY_KEY, NOT_FIXED, RULE_ANY},
    {FIELD(on_idle, setting_kind_on_idle), "\"remove\"", MERGE_REPLACE, NOT_FIXED, RULE_ANY},
    {FIELD(ttl, value_seconds), "0", MERGE_REPLACE, NOT_FIXED, RULE_LOWER},
    {FIELD(on_ttl, setting_kind_on_idle), "\"remove\"", MERGE_REPLACE, NOT_FIXED, RULE_ANY},
    {FIELD(group, value_name), "null", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {FIELD(hostname, host_name_kind), "null", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {FIELD(aliases, host_name_list), "[]", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {FIELD(extra_hosts, host_name_lines), "[]", MERGE_REPLACE, FIXED_AT_START, RULE_FEWER},
    {FIELD(entrypoint, command_words), "null", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {FIELD(entrypoint_args, command_words), "null", MERGE_REPLACE, FIXED_AT_START, RULE_ANY},
    {NO_FIELD(ready_command, command_line), "null", MERGE_REPLACE, NOT_FIXED, RULE_ANY},
    {FIELD(platform, hardware_platform), "null", MERGE_REPLACE, NOT_FIXED, RULE_ANY},
    {FIELD(gpus, hardware_gpus), "null", MERGE_REPLACE, FIXED_AT_START, RULE_CLEAR},
    {FIELD(no_new_privileges, value_flag), "true", MERGE_REPLACE, FIXED_AT_START, RULE_TIGHTEST,
     "true"},
    {FIELD(routes, value_name_list), "[]", MERGE_REPLACE, NOT_FIXED, RULE_ROUTES},
    /* end of settings */
};

const struct setting *setting_at(size_t index)
{
    return index < COUNT_OF(table) ? &table[index] : NULL;
}

const struct setting *setting_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (!strcmp(table[i].key.name, name))
            return &table[i];
    return NULL;
}

json_t *setting_default(const struct setting *setting)
{
    return xcheck(json_loads(setting->standard, JSON_DECODE_ANY, NULL));
}
