#include "daemon/state/files_record.h"

#include <stdlib.h>

void files_record_clear(struct files_record *files)
{
    free(files->name);
    caller_unref(files->owner);
    free(files->task_id);
    *files = (struct files_record){0};
}

json_t *files_record_to_json(const struct files_record *files)
{
    return caller_add_to_record(
        files->owner, xcheck(json_pack("{si ss sf sO*}", "version", FILES_VERSION, "task_id",
                                       files->task_id, "last_used_at", files->last_used_at,
                                       "unfilled", files->is_unfilled ? json_true() : NULL)));
}

struct error *files_record_from_json(json_t *record, struct files_record *files)
{
    const struct caller *owner;
    const char *task_id;
    json_error_t problem;
    json_int_t version;
    double last_used_at;

    if (json_unpack_ex(record, &problem, 0, "{sI ss sF}", "version", &version, "task_id", &task_id,
                       "last_used_at", &last_used_at) < 0)
        return error_new(ERROR_INTERNAL, "%s", problem.text);
    if (version != FILES_VERSION)
        return error_new(ERROR_UNSUPPORTED, "this release does not know its version, %lld",
                         version);

    struct error *error = caller_from_record(record, &owner);
    if (!error)
        *files =
            (struct files_record){caller_name_files(owner, task_id), owner, xstrdup(task_id),
                                  last_used_at, json_is_true(json_object_get(record, "unfilled"))};
    return error;
}
