#include "daemon/state/container_info.h"

#include <stdlib.h>

#include "daemon/base/timer.h"
#include "daemon/settings/value.h"
#include "protocol/message.h"
#include "protocol/text.h"

struct container_info container_info_new(const struct container_spec *spec)
{
    const struct settings *settings = spec->settings;
    const struct image *image = spec->image;

    return (struct container_info){
        .name = xstrdup(spec->name),
        .user = xstrdup(settings->user ? settings->user : image->user),
        .workdir = xstrdup(image_workdir(image, settings)),
        .command = settings->run_entrypoint ? json_incref(image->command) : NULL,
        .command_dir =
            settings->run_entrypoint ? xstrdup(image->workdir ? image->workdir : "/") : NULL,
        .settings = settings_ref(settings),
        .made_at = (uint64_t)timer_wall_clock(),
        .cpus = settings->cpus,
        .unenforced = json_array(),
        .warnings = json_array(),
    };
}

void container_info_clear(struct container_info *info)
{
    free(info->name);
    free(info->id);
    free(info->user);
    free(info->workdir);
    free(info->home);
    json_decref(info->command);
    free(info->command_dir);
    settings_unref(info->settings);
    json_decref(info->unenforced);
    json_decref(info->warnings);
    *info = (struct container_info){0};
}

void container_info_add_facts(struct container_info *info, const struct container_facts *facts)
{
    info->id = xstrdup(facts->id);
    info->home = xstrdup(facts->home);
    info->cpus = facts->cpus;
    json_array_extend(info->unenforced, (json_t *)facts->unenforced);
    json_array_extend(info->warnings, (json_t *)facts->warnings);
}

void container_info_put_setup(const struct container_info *info, struct buffer *request)
{
    const struct settings *settings = info->settings;

    message_put_number(request, FIELD_OPERATION, OPERATION_SETUP);
    message_put_string(request, FIELD_USER, info->user);
    message_put_string(request, FIELD_WORKDIR, info->workdir);
    message_put_string(request, FIELD_HOME, info->home);
    message_put_number(request, FIELD_CAPABILITIES, settings->capabilities);
    if (settings->disk > 0) {
        message_put_number(request, FIELD_DISK, settings->disk);
        message_put_number(request, FIELD_SINCE, info->made_at);
    }
    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        message_put_string(request, FIELD_PATH, settings_mount(settings, i).target);
}

void container_info_add_setup(struct container_info *info, struct bytes result)
{
    const char *workdir = message_string(result, FIELD_WORKDIR);
    json_auto_t *disk = json_string("disk");

    if (workdir) {
        free(info->workdir);
        info->workdir = text_repair(workdir);
    }
    if (message_has(result, FIELD_WATCHED) && !value_list_has(info->unenforced, disk))
        json_array_append(info->unenforced, disk);
}
