#include "daemon/guest/worker/archive/write_archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/base/failure.h"
#include "daemon/guest/worker/archive/last_touches.h"
#include "daemon/guest/worker/archive/unpack.h"
#include "daemon/guest/worker/files/path.h"

/* The functions that take one put their failure in `reply`. */
struct writing {
    struct unpacking unpacking;
    struct buffer *reply;
    bool root_is_new;
    struct buffer last_touches;
    uint64_t entries;
    uint64_t size;
    uint64_t skipped;
};

static bool fail_at(struct writing *writing, const char *path)
{
    const char *fault = tar_reader_fault(writing->unpacking.input.reader);
    bool climbs = errno == EPERM && writing->unpacking.guard.has_refused;

    if (fault)
        failure_set(writing->reply, FAILURE_INVALID, "%s", fault);
    else if (errno == ECANCELED)
        failure_set_cancelled(writing->reply);
    else
        failure_set_file(writing->reply, "unpack", path, errno,
                         climbs ? "the archive leads outside its folder there" : NULL);
    return false;
}

static bool add_last_touches(struct writing *writing, const struct tar_entry *entry,
                             const char *path)
{
    if (last_touches_add(&writing->last_touches, path, entry))
        return true;
    failure_set_too_large(writing->reply, LAST_TOUCHES_MAX_SIZE,
                          "the paths of the archive's folders take more than %zu bytes; split it",
                          LAST_TOUCHES_MAX_SIZE);
    return false;
}

/* A root that was there keeps its mode and time: it may be /tmp, or the workdir. */
static bool take_root(struct writing *writing, const struct tar_entry *entry, const char *path)
{
    errno = EISDIR;
    if (entry->type != TAR_FOLDER ||
        (writing->root_is_new && !unpack_open_up_folder(AT_FDCWD, path, entry->mode)))
        return fail_at(writing, path);
    return !writing->root_is_new || add_last_touches(writing, entry, path);
}

static bool take_entry(struct writing *writing, const struct tar_entry *entry)
{
    AUTO_FREE char *path = unpack_locate(&writing->unpacking, entry->name);

    if (!path)
        return fail_at(writing, entry->name);
    if (strchr(path, '\0')[-1] == '/')
        return take_root(writing, entry, path);
    if (!unpack_entry(&writing->unpacking, entry, path))
        return fail_at(writing, path);
    return entry->type != TAR_FOLDER || add_last_touches(writing, entry, path);
}

static bool is_special(enum tar_type type)
{
    return type == TAR_CHARACTER_DEVICE || type == TAR_BLOCK_DEVICE || type == TAR_FIFO;
}

static bool take_entries(struct writing *writing, const char *path)
{
    struct archive_input *input = &writing->unpacking.input;

    for (const struct tar_entry *entry; (entry = archive_input_next_entry(input));) {
        if (writing->entries + writing->skipped == GUEST_MAX_ARCHIVE_ENTRIES) {
            failure_set_too_large(writing->reply, GUEST_MAX_ARCHIVE_ENTRIES,
                                  "the archive has more than %d entries; split it",
                                  GUEST_MAX_ARCHIVE_ENTRIES);
            return false;
        }
        if (is_special(entry->type)) {
            writing->skipped++;
            continue;
        }
        if (!take_entry(writing, entry))
            return false;
        writing->entries++;
        writing->size += entry->size;
    }
    return input->is_whole || fail_at(writing, path);
}

static void unpack_all(struct writing *writing, const char *path)
{
    bool whole = take_entries(writing, path);
    const char *untouched = last_touches_apply(&writing->last_touches, &writing->unpacking.guard);

    if (whole && untouched)
        fail_at(writing, untouched);
    message_put_number(writing->reply, FIELD_ENTRIES, writing->entries);
    if (whole && !untouched) {
        message_put_number(writing->reply, FIELD_SIZE, writing->size);
        message_put_number(writing->reply, FIELD_DROPPED, writing->skipped);
    }
}

void write_archive(struct work *work)
{
    AUTO_FREE char *path = path_of_folder_in_request(work->request, FIELD_PATH);
    bool is_new = access(path, F_OK) < 0;

    if (!worker_shared_set_phase(work->shared, PHASE_BEGUN)) {
        failure_set_cancelled(&work->reply);
        return;
    }

    AUTO_FREE char *root = path_make_folders(path) ? realpath(path, NULL) : NULL;
    if (!root) {
        failure_set_file(&work->reply, "make the folder", path, errno, NULL);
        return;
    }

    struct writing writing = {
        .unpacking = {work,
                      archive_input_open(work->streams[STDIN_FILENO]),
                      {strcmp(root, "/") == 0 ? "" : root},
                      {work},
                      .folder = -1},
        .reply = &work->reply,
        .root_is_new = is_new,
    };
    unpack_all(&writing, path);
    unpack_clear(&writing.unpacking);
    buffer_clear(&writing.last_touches);
}
