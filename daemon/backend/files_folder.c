#include "daemon/backend/files_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/state/json_file.h"

#define MEASURE_SECONDS 600.0
#define BLOCK_SIZE 512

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

/* It follows no link. A file's hard links share its size. False if a part could not be read. */
static bool add_size(const char *folder, json_int_t *size)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_XDEV, NULL);
    bool is_whole = walk != NULL;

    for (const FTSENT *entry; is_whole && (errno = 0, entry = fts_read(walk));) {
        const struct stat *status = entry->fts_statp;

        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
            is_whole = entry->fts_errno == ENOENT && entry->fts_level > FTS_ROOTLEVEL;
        else if (entry->fts_info == FTS_D)
            *size += status->st_blocks * BLOCK_SIZE;
        else if (entry->fts_info != FTS_DP && status->st_nlink > 0)
            *size += status->st_blocks * BLOCK_SIZE / (json_int_t)status->st_nlink;
    }
    is_whole = is_whole && errno == 0;
    if (walk)
        fts_close(walk);
    return is_whole;
}

static struct error *measure(const void *folders, json_t **sizes)
{
    const char *name;
    json_t *paths;

    *sizes = xcheck(json_object());
    json_object_foreach((json_t *)folders, name, paths) {
        bool is_whole = true;
        json_int_t size = 0;

        for (size_t i = 0; is_whole && i < json_array_size(paths); i++)
            is_whole = add_size(json_string_value(json_array_get(paths, i)), &size);
        if (is_whole)
            json_object_set_new(*sizes, name, json_integer(size));
    }
    return NULL;
}

/* In a process, since the walk changes the working directory and may have to be cut short. */
struct job *files_folder_measure(struct blocking_pool *pool, const json_t *folders,
                                 backend_sizes_fn *done, void *context)
{
    const struct blocking_job_options options = {measure, folders, .seconds = MEASURE_SECONDS};

    return blocking_job_fork(pool, &options, done, context);
}
