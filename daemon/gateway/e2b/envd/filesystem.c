/* The calls of the service `filesystem.Filesystem` that look at or change a file tree. */
#include <stdlib.h>
#include <string.h>

#include "daemon/gateway/e2b/envd/entry.h"
#include "daemon/gateway/e2b/envd/failure.h"
#include "daemon/gateway/e2b/envd/services.h"

#define MAX_LISTING_SIZE ((size_t)64 << 20)
/* Each page is parsed in one turn of the loop. */
#define PAGE_ENTRIES 2000

static const char *path_in(const struct connect *call, const char *field)
{
    return json_string_value(json_object_get(call->message, field));
}

/* An empty one means the home, which nobody means to remove or to move. */
static bool require_path(struct connect *call, const char *field)
{
    if (json_string_length(json_object_get(call->message, field)) > 0)
        return true;
    connect_refuse(call, "invalid_argument", "`%s` is empty", field);
    return false;
}

static void answer_entry(struct connect *call, json_t *status, const struct error *error)
{
    if (failure_has_errno(error, "ENOTDIR"))
        connect_refuse(call, "not_found", "%s", error->message);
    else if (error)
        connect_fail(call, error);
    else
        connect_answer(call, json_pack("{so}", "entry", entry_info(status)));
}

static void look_at(struct connect *call, const char *field, connect_outcome_fn *outcome)
{
    connect_try(call, "stat", entry_stat_params(path_in(call, field), call->user), outcome);
}

static void serve_stat(struct connect *call)
{
    look_at(call, "path", answer_entry);
}

static void on_made(struct connect *call, json_t *result)
{
    (void)result;
    serve_stat(call);
}

static void make_unless_there(struct connect *call, json_t *status, const struct error *error)
{
    json_auto_t *info = status ? entry_info(status) : NULL;
    const char *type = json_string_value(json_object_get(info, "type"));

    if (error && error->kind != ERROR_FILE_ERROR)
        connect_fail(call, error);
    else if (type && strcmp(type, "FILE_TYPE_DIRECTORY") == 0)
        connect_refuse(call, "already_exists", "the folder %s exists already",
                       json_string_value(json_object_get(info, "path")));
    else
        connect_ask(call, "make_dir", entry_params(path_in(call, "path"), call->user), on_made);
}

static void serve_make_dir(struct connect *call)
{
    look_at(call, "path", make_unless_there);
}

static void on_moved(struct connect *call, json_t *result)
{
    (void)result;
    look_at(call, "destination", answer_entry);
}

static void serve_move(struct connect *call)
{
    if (!require_path(call, "source") || !require_path(call, "destination"))
        return;

    json_t *params = entry_params(path_in(call, "source"), call->user);
    json_object_set_new(params, "to", entry_path(path_in(call, "destination"), call->user));
    connect_ask(call, "move", params, on_moved);
}

static void on_removed(struct connect *call, json_t *result, const struct error *error)
{
    if (error && !failure_has_errno(error, "ENOENT"))
        connect_fail(call, error);
    else
        connect_answer_empty(call, result);
}

static void serve_remove(struct connect *call)
{
    if (!require_path(call, "path"))
        return;

    json_t *params = entry_params(path_in(call, "path"), call->user);
    json_object_set_new(params, "recursive", json_true());
    connect_try(call, "remove", params, on_removed);
}

/* A listing is kept as text, which takes a fraction of the memory. */
static void add_text(struct connect *call, const char *text)
{
    buffer_append(&call->reply, text, strlen(text));
}

static void list_from(struct connect *call, json_t *cursor);

static void on_page(struct connect *call, json_t *page)
{
    json_t *cursor = json_object_get(page, "cursor"), *status;
    size_t index;

    json_array_foreach(json_object_get(page, "entries"), index, status) {
        json_auto_t *info = entry_info(status);
        AUTO_FREE char *text = xcheck(json_dumps(info, JSON_COMPACT));

        if (call->reply.data[call->reply.size - 1] != '[')
            add_text(call, ",");
        add_text(call, text);
    }
    if (call->reply.size > MAX_LISTING_SIZE) {
        connect_refuse(call, "invalid_argument",
                       "the listing is over %zu MiB; ask for less depth, or for a smaller folder",
                       MAX_LISTING_SIZE >> 20);
    } else if (cursor) {
        list_from(call, cursor);
    } else {
        add_text(call, "]}");
        connect_answer_text(call, buffer_bytes(&call->reply));
    }
}

static void list_from(struct connect *call, json_t *cursor)
{
    json_int_t depth = json_integer_value(json_object_get(call->message, "depth"));
    json_t *params = entry_stat_params(path_in(call, "path"), call->user);

    json_object_update_new(params, json_pack("{sb sI si sO*}", "recursive", true, "depth",
                                             depth > 0 ? depth : 1, "limit", PAGE_ENTRIES, "cursor",
                                             cursor));
    connect_ask(call, "list_dir", params, on_page);
}

static void serve_list_dir(struct connect *call)
{
    add_text(call, "{\"entries\":[");
    list_from(call, NULL);
}

static const struct schema_field path_fields[] = {{"path", SCHEMA_STRING}, {0}};
static const struct schema_field list_fields[] = {
    {"path", SCHEMA_STRING}, {"depth", SCHEMA_NUMBER}, {0}};
static const struct schema_field move_fields[] = {
    {"source", SCHEMA_STRING}, {"destination", SCHEMA_STRING}, {0}};

const struct connect_procedure filesystem_procedures[] = {
    {"/filesystem.Filesystem/Stat", serve_stat, path_fields},
    {"/filesystem.Filesystem/MakeDir", serve_make_dir, path_fields},
    {"/filesystem.Filesystem/Move", serve_move, move_fields},
    {"/filesystem.Filesystem/Remove", serve_remove, path_fields},
    {"/filesystem.Filesystem/ListDir", serve_list_dir, list_fields},
    {0},
};
