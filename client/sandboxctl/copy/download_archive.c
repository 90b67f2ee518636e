#include "client/sandboxctl/copy/download_archive.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/sandboxctl/copy/archive_call.h"
#include "client/sandboxctl/copy/copy.h"
#include "client/sandboxctl/copy/safe_path.h"
#include "protocol/tar_reader.h"

/* About what a key takes in a JSON object, beside its text. */
#define KEY_SIZE 128

/* The functions that take one and return false fail with errno. */
struct unpacking {
    struct target *target;
    const char *remote;
    json_t *missing;
    struct archive_call call;
    struct tar_reader *reader;
    enum archive_outcome outcome;

    char *path;                  /* of the last entry */
    struct safe_path_file *file; /* NULL if its content is not wanted */
    uint64_t left;               /* of its content */

    /* Its folder, which the next is likely to share. */
    char *folder_path;
    int folder;
};

static void refuse(struct unpacking *unpacking, const char *fault)
{
    struct transfer *transfer = unpacking->target->transfer;
    transfer_fail(transfer, "the sandbox's archive of %s is refused, so the copy is incomplete: %s",
                  unpacking->remote, fault);
    transfer_stop(transfer);
}

/* The sandbox was given the patterns, but need not have kept to them. */
static bool is_excluded(const struct transfer *transfer, char *path, bool is_folder)
{
    bool excluded = transfer_excludes(transfer, path, is_folder);
    for (char *slash = path; !excluded && (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        excluded = transfer_excludes(transfer, path, true);
    }
    return excluded;
}

static bool can_be_copied(const struct unpacking *unpacking, const struct tar_entry *entry)
{
    AUTO_FREE char *remote = copy_join(unpacking->remote, unpacking->path);
    if (strlen(remote) > TRANSFER_MAX_PATH || !copy_is_text(unpacking->path))
        return false;
    if (entry->type == TAR_SYMLINK)
        return copy_is_text(entry->target);
    return entry->type == TAR_FILE || entry->type == TAR_FOLDER || entry->type == TAR_HARD_LINK;
}

static bool enter_folder(struct unpacking *unpacking, size_t path_size)
{
    AUTO_FREE char *path = xstrndup(unpacking->path, path_size);
    if (unpacking->folder >= 0 && strcmp(path, unpacking->folder_path) == 0)
        return true;
    memory_close_at(&unpacking->folder);
    free(unpacking->folder_path);
    unpacking->folder_path = TAKE(path);
    unpacking->folder = target_open_folder(unpacking->target, unpacking->folder_path);
    return unpacking->folder >= 0;
}

static bool take_content(struct unpacking *unpacking, struct bytes content)
{
    struct progress *progress = transfer_progress(unpacking->target->transfer);
    if (!unpacking->file)
        return true;
    if (!safe_path_file_write(unpacking->file, content.data, content.size))
        return false;
    progress->bytes += (json_int_t)content.size;
    unpacking->left -= content.size;
    if (unpacking->left > 0)
        return true;
    if (!safe_path_file_commit(unpacking->file, tar_reader_entry(unpacking->reader)->mode))
        return false;
    safe_path_file_free(TAKE(unpacking->file));
    progress->files++;
    return true;
}

static bool make(struct unpacking *unpacking, const struct tar_entry *entry)
{
    const char *slash = strrchr(unpacking->path, '/');
    const char *name = slash ? slash + 1 : unpacking->path;
    if (!enter_folder(unpacking, slash ? (size_t)(slash - unpacking->path) : 0))
        return false;

    if (entry->type == TAR_FILE) {
        unpacking->file = safe_path_file_new(unpacking->folder, name);
        unpacking->left = entry->size;
        return unpacking->file && take_content(unpacking, (struct bytes){0});
    }
    if (entry->type == TAR_FOLDER) {
        if (!safe_path_make_folder(unpacking->folder, name))
            return false;
        target_add_folder(unpacking->target, unpacking->path, entry->mode);
        return true;
    }
    transfer_progress(unpacking->target->transfer)->links++;
    return safe_path_make_link(unpacking->folder, name, entry->target);
}

static bool place(struct unpacking *unpacking, const struct tar_entry *entry)
{
    bool fits = can_be_copied(unpacking, entry);
    if (fits &&
        is_excluded(unpacking->target->transfer, unpacking->path, entry->type == TAR_FOLDER))
        return true;
    if (fits && entry->type != TAR_HARD_LINK)
        return make(unpacking, entry);
    if (fits) {
        json_object_set_new(unpacking->missing, unpacking->path, json_true());
        unpacking->target->kept_bytes += KEY_SIZE + strlen(unpacking->path);
    }
    unpacking->outcome = ARCHIVE_LEFT_SOME;
    return true;
}

static bool take_entry(struct unpacking *unpacking, const struct tar_entry *entry)
{
    free(unpacking->path);
    unpacking->path = tar_reader_relative_name(entry->name);
    if (!unpacking->path)
        refuse(unpacking, "a name in it leads outside the folder");
    else if (!target_count_entry(unpacking->target))
        refuse(unpacking, "the tree is too large for one `get`");
    else if (*unpacking->path)
        return place(unpacking, entry);
    return true;
}

static void give_up(struct unpacking *unpacking)
{
    if (errno == ENOSPC || errno == EDQUOT)
        target_fail(unpacking->target, unpacking->path);
    unpacking->outcome = ARCHIVE_FAILED;
    archive_call_cancel(&unpacking->call);
}

static void on_output(void *context, const char *stream, const void *data, size_t size)
{
    struct unpacking *unpacking = context;
    struct bytes input = {data, strcmp(stream, "content") == 0 ? size : 0}, content;

    while (input.size > 0 && unpacking->outcome != ARCHIVE_FAILED &&
           !transfer_stopped(unpacking->target->transfer)) {
        enum tar_event event = tar_reader_next(unpacking->reader, &input, &content);
        if (event == TAR_FAULT)
            refuse(unpacking, tar_reader_fault(unpacking->reader));
        else if ((event == TAR_ENTRY &&
                  !take_entry(unpacking, tar_reader_entry(unpacking->reader))) ||
                 (event == TAR_CONTENT && !take_content(unpacking, content)))
            give_up(unpacking);
    }
}

static void receive(struct unpacking *unpacking)
{
    json_auto_t *result = archive_call_end(&unpacking->call);
    if (!result || unpacking->outcome == ARCHIVE_FAILED ||
        transfer_stopped(unpacking->target->transfer))
        unpacking->outcome = ARCHIVE_FAILED;
    else if (!tar_reader_finish(unpacking->reader))
        refuse(unpacking, tar_reader_fault(unpacking->reader));
    else if (json_integer_value(json_object_get(result, "skipped")) > 0)
        unpacking->outcome = ARCHIVE_LEFT_SOME;
}

enum archive_outcome download_archive(struct target *target, const char *remote, json_t *missing)
{
    AUTO_TAR_READER struct tar_reader *reader = tar_reader_new();
    struct unpacking unpacking = {target, remote, missing, .reader = reader, .folder = -1};
    json_t *params = transfer_params(target->transfer, remote);
    json_object_set_new(params, "stream", json_true());
    if (transfer_patterns(target->transfer))
        json_object_set(params, "exclude", transfer_patterns(target->transfer));
    if (!archive_call_start(&unpacking.call, target->transfer, "read_archive", params, on_output,
                            &unpacking))
        return ARCHIVE_FAILED;

    target_begin(target);
    receive(&unpacking);
    safe_path_file_free(unpacking.file);
    memory_close_at(&unpacking.folder);
    free(unpacking.folder_path);
    free(unpacking.path);
    /* A pass that follows must be able to enter the folders, and sets the modes itself. */
    target_finish(target,
                  unpacking.outcome == ARCHIVE_BROUGHT_ALL || transfer_stopped(target->transfer));
    return unpacking.outcome;
}
