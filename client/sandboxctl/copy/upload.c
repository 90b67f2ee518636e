#include "client/sandboxctl/copy/upload.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "client/sandboxctl/copy/copy.h"
#include "client/sandboxctl/copy/upload_archive.h"
#include "client/sandboxctl/report.h"
#include "protocol/text.h"

/* A copy with a call for each file. */
struct upload {
    struct transfer *transfer;
    struct source *source;
    json_t *last_modes; /* for make_dir, of the folders that shut their owner out; parents first */
    struct buffer content;
};

static json_t *params_with_mode(const struct upload *upload, const char *path, mode_t mode)
{
    json_t *params = transfer_params(upload->transfer, path);
    json_object_set_new(params, "mode", json_sprintf("%03o", mode & ACCESSPERMS));
    return params;
}

static void count_file(void *context, const json_t *result)
{
    struct progress *progress = context;
    progress->files += result != NULL;
}

static void send_file(struct upload *upload, const struct source_entry *entry)
{
    AUTO_CLOSE int fd = source_open(upload->source, entry, &upload->content);
    if (fd < 0)
        return;
    if (lseek(fd, 0, SEEK_SET) < 0) {
        transfer_fail(upload->transfer, "cannot read %s: %s", entry->local, strerror(errno));
        return;
    }

    struct progress *progress = transfer_progress(upload->transfer);
    json_t *params = params_with_mode(upload, entry->remote, entry->status->st_mode);
    struct transfer_call call = {"write_file", params, .done = count_file, .context = progress};
    json_object_set_new(params, "encoding", json_string("base64"));
    /* Streaming takes more round trips, but less work for each byte. */
    if (upload->content.size > SOURCE_SMALL_FILE) {
        json_object_set_new(params, "stream_input", json_true());
        call.input = (struct endpoint){TAKE_FD(fd), entry->local};
    } else {
        json_object_set_new(params, "content", text_to_base64_json(buffer_bytes(&upload->content)));
        call.size = upload->content.size;
        progress->bytes += (json_int_t)call.size;
    }
    transfer_start(upload->transfer, call);
}

static bool succeeds(struct transfer *transfer, const char *method, json_t *params)
{
    json_auto_t *result = transfer_ask(transfer, method, params, NULL);
    return result != NULL;
}

/* Replaces what is there, unless that is a folder with something in it. */
static bool place_link(struct transfer *transfer, const char *path, const char *target)
{
    json_auto_t *params = transfer_params(transfer, path);
    json_object_set_new(params, "target", json_string(target));
    json_auto_t *result = transfer_ask(transfer, "make_link", json_incref(params), "EEXIST");
    if (!json_is_null(result))
        return result != NULL;
    return succeeds(transfer, "remove", transfer_params(transfer, path)) &&
           succeeds(transfer, "make_link", json_incref(params));
}

/* It waits, so that nothing is ever written into a folder that is more open than its source. */
static bool send_folder(struct upload *upload, const struct source_entry *entry)
{
    mode_t mode = entry->status->st_mode;
    if (!succeeds(upload->transfer, "make_dir",
                  params_with_mode(upload, entry->remote, mode | S_IRWXU)))
        return false;
    if ((mode & S_IRWXU) != S_IRWXU)
        json_array_append_new(upload->last_modes, params_with_mode(upload, entry->remote, mode));
    transfer_progress(upload->transfer)->folders++;
    return true;
}

/* A target that exists keeps its mode: it may be /tmp, or the workdir. */
static bool send_root(struct upload *upload, const struct source_entry *entry)
{
    struct transfer *transfer = upload->transfer;
    json_auto_t *about =
        transfer_ask(transfer, "stat", transfer_params(transfer, entry->remote), "ENOENT");
    if (json_is_null(about))
        return send_folder(upload, entry);
    if (!about || !succeeds(transfer, "make_dir", transfer_params(transfer, entry->remote)))
        return false;
    transfer_progress(transfer)->folders++;
    return true;
}

static bool send_entry(void *context, const struct source_entry *entry)
{
    struct upload *upload = context;
    if (S_ISDIR(entry->status->st_mode))
        return *entry->relative ? send_folder(upload, entry) : send_root(upload, entry);
    if (S_ISREG(entry->status->st_mode))
        send_file(upload, entry);
    else if (place_link(upload->transfer, entry->remote, entry->target))
        transfer_progress(upload->transfer)->links++;
    return true;
}

static void set_last_modes(struct upload *upload)
{
    transfer_drain(upload->transfer);
    for (size_t left = json_array_size(upload->last_modes); left > 0; left--)
        succeeds(upload->transfer, "make_dir",
                 json_incref(json_array_get(upload->last_modes, left - 1)));
}

static void upload_each(struct source *source)
{
    json_auto_t *last_modes = xcheck(json_array());
    struct upload upload = {source->transfer, source, last_modes};
    transfer_start_over(source->transfer);
    source_walk(source, send_entry, &upload);
    set_last_modes(&upload);
    buffer_clear(&upload.content);
}

static bool add_to_total(void *context, const struct source_entry *entry)
{
    struct progress *progress = context;
    if (S_ISREG(entry->status->st_mode))
        progress->total += entry->status->st_size;
    return true;
}

int upload_folder(struct invocation *invocation, const char *local, const char *remote)
{
    if (!copy_is_text(remote))
        return report_failure("the path `%s` is not valid UTF-8", remote);
    struct transfer *transfer = transfer_begin(invocation);
    if (!transfer)
        return STATUS_FAILED;

    AUTO_FREE char *root = copy_trim_slashes(local);
    json_auto_t *reported = xcheck(json_object());
    struct source source = {transfer, root, remote, reported};
    if (isatty(STDERR_FILENO))
        source_walk(&source, add_to_total, transfer_progress(transfer));
    if (!upload_archive(&source))
        upload_each(&source);
    return transfer_end(transfer);
}
