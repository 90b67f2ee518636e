#include "daemon/snapshot/warnings.h"

#include <string.h>

#include "daemon/backend/scratch.h"
#include "daemon/settings/path.h"
#include "protocol/message.h"
#include "protocol/text.h"

#define MAX_WARNINGS 8
#define MAX_WARNING_SIZE 1024

static void warn_of_mount(json_t *warnings, const struct snapshot *snapshot, const char *setting,
                          const char *target)
{
    for (size_t i = 0; i < json_array_size(snapshot->excluded); i++)
        if (path_within(target, json_string_value(json_array_get(snapshot->excluded, i))))
            return;
    json_array_append_new(warnings, json_sprintf("`%s` hides any files that the snapshot has in %s",
                                                 setting, target));
}

static bool moves_workdir(const struct snapshot *snapshot, const struct settings *settings)
{
    const char *asked = snapshot->settings->workdir;

    return settings->workdir && snapshot->workdir &&
           strcmp(settings->workdir, snapshot->workdir) != 0 &&
           (!asked || strcmp(settings->workdir, asked) != 0);
}

json_t *snapshot_warnings(const struct snapshot *snapshot, const struct settings *settings,
                          const json_t *layer)
{
    json_t *warnings = xcheck(json_array());
    /* An archive's files go to the workdir wherever that is. */
    bool copies_in = snapshot->has_archive || scratch_in_memory(settings);

    json_array_extend(warnings, snapshot->warnings);
    for (size_t i = 0; i < json_array_size(settings->tmpfs); i++)
        warn_of_mount(warnings, snapshot, "tmpfs", settings_tmpfs(settings, i).target);
    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        warn_of_mount(warnings, snapshot, "mounts", settings_mount(settings, i).target);
    if (!copies_in && !json_object_get(layer, "workdir") && moves_workdir(snapshot, settings))
        json_array_append_new(warnings,
                              json_sprintf("the profile's workdir is %s, but the snapshot's was %s",
                                           settings->workdir, snapshot->workdir));
    return warnings;
}

void snapshot_warnings_add(json_t *warnings, struct bytes result)
{
    const char *warning;

    while (json_array_size(warnings) < MAX_WARNINGS &&
           (warning = message_next_string(&result, FIELD_WARNING))) {
        AUTO_FREE char *start = xasprintf("%.*s", MAX_WARNING_SIZE, warning);

        if (json_array_append_new(warnings, text_to_json(start)) < 0)
            return;
    }
}
