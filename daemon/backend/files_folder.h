/* A folder of the host's, which holds a folder for each task's persistent files. */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/base/blocking_job.h"

/* As the `list_files` operation. A folder that is missing holds none. */
struct job *files_folder_list(struct blocking_pool *pool, const char *folder, backend_list_fn *done,
                              void *context);

/* As `measure_files`. `folders` has, for each name, the array of the folders that hold its files.
 */
struct job *files_folder_measure(struct blocking_pool *pool, const json_t *folders,
                                 backend_sizes_fn *done, void *context);
