#include "daemon/check/limits.h"

#include <string.h>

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

        /* What follows a semicolon is a remedy that fits better than the back end's. */
        if (strstr(reason, "; "))
            check_report_add(report, CHECK_WARNING, "%s", reason);
        else
            check_report_add(report, CHECK_WARNING, "%s; %s", reason,
                             config->backend_type->remedy_for(setting));
    }
    for (size_t i = 0; i < json_array_size(warnings); i++)
        check_report_add(report, CHECK_WARNING, "%s",
                         json_string_value(json_array_get(warnings, i)));
}
