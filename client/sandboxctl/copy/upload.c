#include "client/sandboxctl/copy/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/sandboxctl/copy/copy.h"
#include "client/sandboxctl/copy/transfer.h"
#include "client/sandboxctl/report.h"
#include "protocol/buffer.h"
#include "protocol/text.h"
#include "protocol/utf8.h"

/* A larger file is streamed, which takes more round trips but less work for each byte. */
#define MAX_INLINE ((size_t)64 << 10)

struct upload {
    struct transfer *transfer;
    const char *remote;
    size_t root_size;   /* of the start of each local path that `remote` stands for */
    json_t *last_modes; /* for make_dir, of the folders that shut their owner out; parents first */
    struct buffer content;
};

static bool is_text(const char *text)
{
    return utf8_valid_prefix((const uint8_t *)text, strlen(text)) == strlen(text);
}

static void fail_to_read(struct upload *upload, const FTSENT *entry, int error)
{
    transfer_fail(upload->transfer, "cannot read %s: %s", entry->fts_path, strerror(error));
}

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

/* Reads to the end, or to one byte more than MAX_INLINE. */
static bool read_start(int fd, struct buffer *content)
{
    content->size = 0;
    uint8_t *data = buffer_reserve(content, MAX_INLINE + 1);
    ssize_t size;
    while ((size = read(fd, data + content->size, MAX_INLINE + 1 - content->size)) > 0)
        content->size += (size_t)size;
    return size == 0;
}

static void send_file(struct upload *upload, const FTSENT *entry, const char *path)
{
    /* It may have become a link or a FIFO since it was listed. */
    AUTO_CLOSE int fd =
        open(entry->fts_path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || !read_start(fd, &upload->content) || lseek(fd, 0, SEEK_SET) < 0) {
        fail_to_read(upload, entry, errno);
        return;
    }

    struct progress *progress = transfer_progress(upload->transfer);
    json_t *params = params_with_mode(upload, path, entry->fts_statp->st_mode);
    struct transfer_call call = {"write_file", params, .done = count_file, .context = progress};
    json_object_set_new(params, "encoding", json_string("base64"));
    if (upload->content.size > MAX_INLINE) {
        json_object_set_new(params, "stream_input", json_true());
        call.input = (struct endpoint){TAKE_FD(fd), entry->fts_path};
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

static void send_link(struct upload *upload, const FTSENT *entry, const char *path)
{
    char target[PATH_MAX + 1] = "";
    if (readlink(entry->fts_path, target, PATH_MAX) < 0)
        fail_to_read(upload, entry, errno);
    else if (!is_text(target))
        transfer_refuse_inexact(upload->transfer, entry->fts_path);
    else if (place_link(upload->transfer, path, target))
        transfer_progress(upload->transfer)->links++;
}

/* It waits, so that nothing is ever written into a folder that is more open than its source. */
static bool send_folder(struct upload *upload, const FTSENT *entry, const char *path)
{
    mode_t mode = entry->fts_statp->st_mode;
    if (!succeeds(upload->transfer, "make_dir", params_with_mode(upload, path, mode | S_IRWXU)))
        return false;
    if ((mode & S_IRWXU) != S_IRWXU)
        json_array_append_new(upload->last_modes, params_with_mode(upload, path, mode));
    transfer_progress(upload->transfer)->folders++;
    return true;
}

/* A target that exists keeps its mode: it may be /tmp, or the workdir. */
static bool send_root(struct upload *upload, const FTSENT *entry)
{
    struct transfer *transfer = upload->transfer;
    json_auto_t *about =
        transfer_ask(transfer, "stat", transfer_params(transfer, upload->remote), "ENOENT");
    if (json_is_null(about))
        return send_folder(upload, entry, upload->remote);
    if (!about || !succeeds(transfer, "make_dir", transfer_params(transfer, upload->remote)))
        return false;
    transfer_progress(transfer)->folders++;
    return true;
}

/* Returns whether to go on below the entry. */
static bool send_entry(struct upload *upload, const FTSENT *entry)
{
    const char *relative = entry->fts_path + upload->root_size;
    AUTO_FREE char *path = copy_join(upload->remote, relative + strspn(relative, "/"));
    if (!is_text(entry->fts_name))
        transfer_refuse_inexact(upload->transfer, entry->fts_path);
    else if (strlen(path) > TRANSFER_MAX_PATH)
        transfer_refuse_long(upload->transfer, path);
    else if (entry->fts_info == FTS_D)
        return send_folder(upload, entry, path);
    else if (entry->fts_info == FTS_F)
        send_file(upload, entry, path);
    else if (entry->fts_info == FTS_SL)
        send_link(upload, entry, path);
    else
        transfer_skip(upload->transfer, entry->fts_path);
    return false;
}

static bool visit(struct upload *upload, const FTSENT *entry)
{
    switch (entry->fts_info) {
    case FTS_DP:
        return true;
    case FTS_DC:
        fail_to_read(upload, entry, ELOOP);
        return false;
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS:
        fail_to_read(upload, entry, entry->fts_errno);
        return false;
    default:
        return entry->fts_level == FTS_ROOTLEVEL ? send_root(upload, entry)
                                                 : send_entry(upload, entry);
    }
}

static void walk(struct upload *upload, const char *local)
{
    AUTO_FREE char *root = xstrdup(local);
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    while (tree && !transfer_stopped(upload->transfer)) {
        errno = 0;
        FTSENT *entry = fts_read(tree);
        if (!entry)
            break;
        if (!visit(upload, entry) && entry->fts_info == FTS_D)
            fts_set(tree, entry, FTS_SKIP);
    }
    if (errno && !transfer_stopped(upload->transfer))
        transfer_fail(upload->transfer, "cannot read %s: %s", local, strerror(errno));
    if (tree)
        fts_close(tree);
}

static void set_last_modes(struct upload *upload)
{
    transfer_drain(upload->transfer);
    for (size_t left = json_array_size(upload->last_modes); left > 0; left--)
        succeeds(upload->transfer, "make_dir",
                 json_incref(json_array_get(upload->last_modes, left - 1)));
}

int upload_folder(struct invocation *invocation, const char *local, const char *remote)
{
    if (!is_text(remote))
        return report_failure("the path `%s` is not valid UTF-8", remote);
    struct transfer *transfer = transfer_begin(invocation);
    if (!transfer)
        return STATUS_FAILED;

    AUTO_FREE char *root = copy_trim_slashes(local);
    json_auto_t *last_modes = xcheck(json_array());
    struct upload upload = {transfer, remote, strlen(root), last_modes};
    walk(&upload, root);
    set_last_modes(&upload);
    buffer_clear(&upload.content);
    return transfer_end(transfer);
}
