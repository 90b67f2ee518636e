#include "daemon/backend/files_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "daemon/state/json_file.h"

static struct error *read_names(const void *argument, json_t **names)
{
    const char *path = json_string_value(argument);
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    json_auto_t *all = folder < 0 ? NULL : json_file_list(folder);

    if (!all && errno != ENOENT)
        return error_new(ERROR_INTERNAL, "cannot list the persistent files in %s: %s", path,
                         strerror(errno));
    *names = xcheck(json_array());
    for (size_t i = 0; i < json_array_size(all); i++)
        if (caller_is_files_name(json_string_value(json_array_get(all, i))))
            json_array_append(*names, json_array_get(all, i));
    return NULL;
}

struct job *files_folder_list(struct blocking_pool *pool, const char *folder, backend_list_fn *done,
                              void *context)
{
    return blocking_job_thread(pool, read_names, json_string_nocheck(folder),
                               "the folder of persistent files", done, context);
}
