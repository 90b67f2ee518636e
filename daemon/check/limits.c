#include "daemon/check/limits.h"

#include <string.h>

static const char *remedy_for(const struct config *config, const char *setting)
{
    static const char *const remedies[][2] = {
        {"cpus", "enable the cpu cgroup controller, and delegate it to a rootless engine"},
        {"memory", "enable the memory cgroup controller with swap accounting, and delegate it to a "
                   "rootless engine"},
        {"pids", "enable the pids cgroup controller, and delegate it to a rootless engine"},
        {"disk", "for a hard quota, keep the engine's data on XFS with pquota, btrfs or ZFS"},
        {"network", "use `network = none`, or an engine that keeps a bridge's containers apart"},
    };

    if (strcmp(config->backend, "local") == 0)
        return "use `backend = docker` where that matters";
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (strcmp(remedies[i][0], setting) == 0)
            return remedies[i][1];
    return "use an engine that supports it, or do not rely on it";
}

/* Takes from `warnings` the sentence about this setting, or makes one. The caller frees it. */
static char *take_reason(json_t *warnings, const char *setting)
{
    AUTO_FREE char *quoted = xasprintf("`%s`", setting);

    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *warning = json_string_value(json_array_get(warnings, i));

        if (strncmp(warning, quoted, strlen(quoted)) == 0) {
            char *reason = xstrdup(warning);

            json_array_remove(warnings, i);
            return reason;
        }
    }
    return xasprintf("%s is not enforced", quoted);
}

/* These lines do not name the profile, so that what is true of the host is said once. */
void check_limits(struct check_report *report, const struct config *config, const json_t *sandbox)
{
    const json_t *unenforced = json_object_get(sandbox, "unenforced");
    json_auto_t *warnings = json_copy(json_object_get(sandbox, "warnings"));

    for (size_t i = 0; i < json_array_size(unenforced); i++) {
        const char *setting = json_string_value(json_array_get(unenforced, i));
        AUTO_FREE char *reason = take_reason(warnings, setting);

        check_report_add(report, CHECK_WARNING, "%s; %s", reason, remedy_for(config, setting));
    }
    for (size_t i = 0; i < json_array_size(warnings); i++)
        check_report_add(report, CHECK_WARNING, "%s",
                         json_string_value(json_array_get(warnings, i)));
}
