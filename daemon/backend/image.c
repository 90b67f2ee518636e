#include "daemon/backend/image.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

struct counted_image {
    struct image image;
    size_t references;
};

static char *copy_unless_empty(const char *text)
{
    return text && *text ? xstrdup(text) : NULL;
}

const struct image *image_new(const char *id, const char *user, const char *workdir,
                              const json_t *command, const json_t *details)
{
    struct counted_image *counted = xmalloc(sizeof(*counted));

    *counted = (struct counted_image){
        .image = {xstrdup(id), copy_unless_empty(user), copy_unless_empty(workdir),
                  command ? json_deep_copy(command) : json_array(), json_deep_copy(details)},
        .references = 1,
    };
    return &counted->image;
}

const struct image *image_ref(const struct image *image)
{
    ((struct counted_image *)image)->references++;
    return image;
}

void image_unref(const struct image *image)
{
    struct counted_image *counted = (struct counted_image *)image;

    if (!counted || --counted->references > 0)
        return;
    free(image->id);
    free(image->user);
    free(image->workdir);
    json_decref(image->command);
    json_decref(image->details);
    free(counted);
}

const char *image_workdir(const struct image *image, const struct settings *settings)
{
    if (settings->workdir)
        return settings->workdir;
    if (image->workdir && strcmp(image->workdir, "/") != 0)
        return image->workdir;
    return SETTINGS_DEFAULT_WORKDIR;
}

const json_t *image_command(const struct image *image, const struct settings *settings)
{
    return json_array_size(settings->entrypoint) > 0 ? settings->entrypoint : image->command;
}

const char *image_command_dir(const struct image *image, const struct settings *settings)
{
    if (json_array_size(settings->entrypoint) > 0 && settings->workdir)
        return settings->workdir;
    return image->workdir ? image->workdir : "/";
}
