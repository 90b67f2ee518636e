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

static json_t *copy_words(const json_t *words)
{
    return xcheck(words ? json_deep_copy(words) : json_array());
}

const struct image *image_new(const char *id, const char *user, const char *workdir,
                              const json_t *entrypoint, const json_t *arguments,
                              const json_t *details)
{
    struct counted_image *counted = xmalloc(sizeof(*counted));

    *counted = (struct counted_image){
        .image = {xstrdup(id), copy_unless_empty(user), copy_unless_empty(workdir),
                  copy_words(entrypoint), copy_words(arguments), json_deep_copy(details)},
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
    json_decref(image->entrypoint);
    json_decref(image->arguments);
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

json_t *image_command(const struct image *image, const struct settings *settings)
{
    bool is_replaced = json_array_size(settings->entrypoint) > 0;
    json_t *command = copy_words(is_replaced ? settings->entrypoint : image->entrypoint);

    if (json_array_size(settings->entrypoint_args) > 0)
        json_array_extend(command, (json_t *)settings->entrypoint_args);
    else if (!is_replaced)
        json_array_extend(command, image->arguments);
    return command;
}

const char *image_command_dir(const struct image *image, const struct settings *settings)
{
    if ((json_array_size(settings->entrypoint) > 0 || settings->entrypoint_args) &&
        settings->workdir)
        return settings->workdir;
    return image->workdir ? image->workdir : "/";
}
