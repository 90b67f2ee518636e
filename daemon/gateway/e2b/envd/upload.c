/*
 * POST /files: one file as the whole body, or several in a form. They are written one at a time,
 * and no more is read while one waits. A file that was cut short is not written.
 */
#include <ctype.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/gateway/e2b/envd/entry.h"
#include "daemon/gateway/e2b/envd/failure.h"
#include "daemon/gateway/e2b/envd/gunzip.h"
#include "daemon/gateway/e2b/envd/services.h"
#include "daemon/gateway/http/form.h"

#define BYTES_TYPE "application/octet-stream"
#define METADATA_HEADER "X-Metadata-"
#define MAX_METADATA_SIZE 4096
#define MAX_FILES 50000

struct file {
    char *path;
    struct buffer unsent;
    bool is_whole;
    bool is_sent;
    struct job *call;
    TAILQ_ENTRY(file) entry;
};

struct upload {
    struct request *request;
    struct gunzip *gunzip; /* or NULL */
    struct form *form;     /* or NULL */
    json_t *attributes;
    size_t metadata_size;
    TAILQ_HEAD(files, file) files; /* that are not yet written */
    json_t *written;
    bool has_all;
};

static void advance(struct upload *upload);

static bool is_answered(const struct upload *upload)
{
    return exchange_has_started(upload->request->exchange);
}

/* Takes `error`. */
static void refuse(struct upload *upload, struct error *error)
{
    if (!is_answered(upload))
        failure_send(upload->request, error);
    error_free(error);
}

static void refuse_body(struct upload *upload, const char *sentence)
{
    refuse(upload, error_new(ERROR_INVALID_REQUEST, "%s", sentence));
}

/* Files. */

static void drop_first_file(struct upload *upload)
{
    struct file *file = TAILQ_FIRST(&upload->files);

    TAILQ_REMOVE(&upload->files, file, entry);
    buffer_clear(&file->unsent);
    free(file->path);
    free(file);
}

static void end_last_file(struct upload *upload)
{
    if (!TAILQ_EMPTY(&upload->files))
        TAILQ_LAST(&upload->files, files)->is_whole = true;
}

static void on_file(void *context, const char *name)
{
    struct upload *upload = context;
    const char *path = exchange_parameter(upload->request->exchange, "path");
    struct file *file = xcalloc(1, sizeof(*file));

    end_last_file(upload);
    file->path = xstrdup(path ? path : name);
    TAILQ_INSERT_TAIL(&upload->files, file, entry);
}

static void on_content(void *context, struct bytes bytes)
{
    struct upload *upload = context;

    buffer_append(&TAILQ_LAST(&upload->files, files)->unsent, bytes.data, bytes.size);
}

static void on_written(void *context, json_t *result, const struct error *error)
{
    struct upload *upload = context;
    const char *path = json_string_value(json_object_get(result, "path"));

    if (error) {
        refuse(upload, error_copy(error));
        return;
    }
    json_array_append_new(upload->written,
                          json_pack("{ss ss ss so}", "path", path, "name", basename(path), "type",
                                    "file", "metadata", entry_metadata(upload->attributes)));
    drop_first_file(upload);
    advance(upload);
}

static void start_write(struct upload *upload, struct file *file)
{
    static const struct session_call_handler handler = {on_written};
    struct request *request = upload->request;
    json_t *params = entry_params(file->path, exchange_parameter(request->exchange, "username"));

    json_object_update_new(params, json_pack("{ss sb ss sO si}", "task_id", request->target.task_id,
                                             "stream_input", true, "encoding", "raw", "attributes",
                                             upload->attributes, "timeout", 0));
    file->call = session_call(request->session, "write_file", params, &handler, upload);
}

/* Returns whether there is room for more of the body. */
static bool send_first_file(struct upload *upload)
{
    struct file *file = TAILQ_FIRST(&upload->files);

    if (file && json_array_size(upload->written) == MAX_FILES)
        refuse(upload,
               error_new(ERROR_TOO_LARGE, "one request writes at most %d files", MAX_FILES));
    if (is_answered(upload) || !file)
        return !is_answered(upload);
    if (!file->call)
        start_write(upload, file);
    if (!file->is_sent && (file->is_whole || file->unsent.size > 0))
        session_input(file->call, buffer_bytes(&file->unsent), file->is_whole);
    file->unsent.size = 0;
    file->is_sent = file->is_whole;
    return !file->is_whole && !session_is_full(upload->request->session);
}

/* The body. */

static void take_bytes(struct upload *upload, struct bytes bytes)
{
    if (!upload->form)
        on_content(upload, bytes);
    else if (!form_feed(upload->form, bytes))
        refuse_body(upload, "the request's body is not a sound form");
}

/* False if there was nothing to unpack. */
static bool unpack_piece(struct upload *upload)
{
    struct bytes piece = {0};
    struct error *error = upload->gunzip ? gunzip_next(upload->gunzip, &piece) : NULL;

    if (error)
        refuse(upload, error);
    else if (piece.size > 0)
        take_bytes(upload, piece);
    return piece.size > 0;
}

static void advance(struct upload *upload)
{
    struct exchange *exchange = upload->request->exchange;
    bool has_room;

    do
        has_room = send_first_file(upload);
    while (has_room && !upload->has_all && unpack_piece(upload));
    exchange_set_paused(exchange, !has_room);
    if (upload->has_all && TAILQ_EMPTY(&upload->files))
        exchange_respond_json(exchange, MHD_HTTP_OK, json_incref(upload->written));
}

static void on_body(struct request *request, struct bytes bytes)
{
    struct upload *upload = request->state;

    if (upload->gunzip)
        gunzip_feed(upload->gunzip, bytes);
    else
        take_bytes(upload, bytes);
    advance(upload);
}

static void on_body_ended(struct request *request)
{
    struct upload *upload = request->state;

    if ((upload->gunzip && !gunzip_is_whole(upload->gunzip)) ||
        (upload->form && !form_end(TAKE(upload->form)))) {
        refuse_body(upload, "the request's body is cut short");
        return;
    }
    if (TAILQ_EMPTY(&upload->files) && json_array_size(upload->written) == 0) {
        refuse_body(upload, "the form has no field named `file`");
        return;
    }
    upload->has_all = true;
    end_last_file(upload);
    advance(upload);
}

static void on_drained(struct request *request)
{
    advance(request->state);
}

static void release(struct request *request)
{
    struct upload *upload = request->state;

    form_end(upload->form);
    gunzip_free(upload->gunzip);
    while (!TAILQ_EMPTY(&upload->files))
        drop_first_file(upload);
    json_decref(upload->attributes);
    json_decref(upload->written);
    free(upload);
}

/* The head. */

static void read_metadata(void *context, const char *header, const char *value)
{
    struct upload *upload = context;

    if (strncasecmp(header, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
        return;

    AUTO_FREE char *name = xasprintf(ENTRY_METADATA_PREFIX "%s", header + strlen(METADATA_HEADER));
    for (char *at = name; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    upload->metadata_size += strlen(name) + strlen(value);
    if (upload->metadata_size > MAX_METADATA_SIZE ||
        json_object_set_new(upload->attributes, name, json_string(value)) < 0)
        refuse(upload, error_new(ERROR_INVALID_PARAMS,
                                 "a file's metadata must be text, of at most %d bytes in all",
                                 MAX_METADATA_SIZE));
}

static void read_head(struct upload *upload)
{
    static const struct form_handler handler = {on_file, on_content};
    struct exchange *exchange = upload->request->exchange;
    const char *type = exchange_header(exchange, "Content-Type");
    const char *encoding = exchange_header(exchange, "Content-Encoding");

    exchange_each_header(exchange, read_metadata, upload);
    if (encoding && strcasecmp(encoding, "gzip") == 0)
        upload->gunzip = gunzip_new();
    else if (encoding && strcasecmp(encoding, "identity") != 0)
        refuse_body(upload, "Content-Encoding must be gzip or identity");

    if ((upload->form = form_new(exchange, "file", &handler, upload)))
        return;
    if (!type || strncasecmp(type, BYTES_TYPE, strlen(BYTES_TYPE)) != 0)
        refuse_body(upload,
                    "Content-Type must be " BYTES_TYPE ", or multipart/form-data with a boundary");
    else if (!exchange_parameter(exchange, "path"))
        refuse_body(upload, "the query must have the file's `path`");
    else
        on_file(upload, NULL);
}

void upload_serve(struct request *request)
{
    static const struct request_handler handler = {on_body, on_body_ended, on_drained, release};
    struct upload *upload = request->state = xmalloc(sizeof(*upload));

    *upload = (struct upload){request, .attributes = xcheck(json_object()),
                              .written = xcheck(json_array())};
    TAILQ_INIT(&upload->files);
    request->handler = &handler;
    read_head(upload);
    advance(upload);
}
