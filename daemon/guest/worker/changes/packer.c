#include "daemon/guest/worker/changes/packer.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/worker/changes/holes.h"
#include "daemon/guest/worker/changes/notes.h"
#include "protocol/memory.h"
#include "protocol/tar_writer.h"

#define PIECE_SIZE ((size_t)128 << 10)
#define POLL_MILLISECONDS 100
#define ATTRIBUTE_LIST_SIZE 1024

/* The sandbox's processes wait meanwhile, so this must not wait for ever. */
static bool await_room(struct packer *packer, int pipe)
{
    for (int i = 0; i < GUEST_STALL_SECONDS * 1000 / POLL_MILLISECONDS; i++) {
        errno = ECANCELED;
        if (packer->work->shared->is_cancel_wanted)
            return false;
        if (poll(&(struct pollfd){pipe, POLLOUT}, 1, POLL_MILLISECONDS) > 0)
            return true;
    }
    packer->cause = "what receives the changes has stopped reading; try again";
    errno = ETIMEDOUT;
    return false;
}

static bool flush(struct packer *packer)
{
    int pipe = packer->work->streams[STDOUT_FILENO];
    struct bytes left = buffer_bytes(&packer->unsent);

    if (packer->sent == 0 && fcntl(pipe, F_SETFL, O_NONBLOCK) < 0)
        return false;
    packer->sent += left.size;
    packer->unsent.size = 0;
    errno = ECANCELED;
    if (packer->sent > packer->limit || packer->work->shared->is_cancel_wanted)
        return false;
    while (left.size > 0) {
        ssize_t size = write(pipe, left.data, left.size);

        if (size < 0 && errno != EAGAIN)
            return false;
        bytes_take(&left, (size_t)MAX(size, 0));
        if (left.size > 0 && !await_room(packer, pipe))
            return false;
    }
    return true;
}

static bool flush_if_full(struct packer *packer)
{
    return packer->unsent.size < PIECE_SIZE || flush(packer);
}

static bool add_header(struct packer *packer, const struct packed *item, enum tar_type type,
                       const char *target, uint64_t size)
{
    const struct stat *status = item->status;
    const struct tar_entry entry = {type,
                                    item->entry_name,
                                    target,
                                    status->st_mode & PERMISSION_BITS,
                                    size,
                                    .has_time = true,
                                    .modified = status->st_mtim,
                                    .uid = status->st_uid,
                                    .gid = status->st_gid};

    tar_writer_add_entry(&packer->unsent, &entry);
    packer->entries++;
    packer->size += size;
    return flush_if_full(packer);
}

bool packer_add_note(struct packer *packer, struct bytes message)
{
    if (message.size > NOTES_MAX_SIZE) {
        packer->cause = "the names in one folder, or the sessions, take more than 64 MiB";
        errno = EFBIG;
        return false;
    }
    tar_writer_add_entry(&packer->unsent,
                         &(struct tar_entry){TAR_NOTE, "note", .size = message.size});
    buffer_append(&packer->unsent, message.data, message.size);
    tar_writer_add_padding(&packer->unsent, message.size);
    return flush_if_full(packer);
}

/* The label of a security module is each container's own. */
static void check_attributes(struct packer *packer, int fd, const char *path)
{
    char list[ATTRIBUTE_LIST_SIZE];
    ssize_t size = flistxattr(fd, list, sizeof(list));
    struct bytes names = {(const uint8_t *)list, (size_t)MAX(size, 0)};
    bool has_any = size < 0 && errno == ERANGE;

    for (const char *name; (name = bytes_take_string(&names));)
        has_any |= strcmp(name, "security.selinux") != 0;
    if (has_any)
        losses_add(&packer->losses, LOSS_ATTRIBUTES, path);
}

/* Folders. */

bool packer_add_folder(struct packer *packer, const struct packed *item)
{
    return add_header(packer, item, TAR_FOLDER, NULL, 0);
}

static bool read_names(int fd, struct buffer *names)
{
    DIR *folder = descriptor_open_folder(fd, ".");
    const struct dirent *entry;

    if (!folder)
        return false;
    for (errno = 0; names->size <= NOTES_MAX_SIZE && (entry = readdir(folder)); errno = 0)
        if (entry->d_type != DT_SOCK && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            buffer_append(names, entry->d_name, strlen(entry->d_name) + 1);

    int error = errno;
    closedir(folder);
    errno = error;
    return error == 0;
}

bool packer_add_names(struct packer *packer, int folder, const char *path)
{
    AUTO_BUFFER struct buffer names = {0}, note = {0};

    if (!read_names(folder, &names))
        return false;
    check_attributes(packer, folder, path);
    message_put_bytes(&note, FIELD_NAMES, buffer_bytes(&names));
    return packer_add_note(packer, buffer_bytes(&note));
}

/* Regular files. */

static bool add_content(struct packer *packer, int file, uint64_t offset, uint64_t size)
{
    for (uint64_t end = offset + size; offset < end;) {
        size_t most = (size_t)MIN(end - offset, PIECE_SIZE);
        ssize_t got = pread(file, buffer_reserve(&packer->unsent, most), most, (off_t)offset);

        if (got == 0) {
            packer->cause = "it shrank while it was read; try again";
            errno = EAGAIN;
        }
        if (got <= 0)
            return false;
        packer->unsent.size += (size_t)got;
        offset += (size_t)got;
        if (!flush_if_full(packer))
            return false;
    }
    return true;
}

static bool add_regular(struct packer *packer, const struct packed *item, int file)
{
    off_t length = item->status->st_size;
    AUTO_BUFFER struct buffer found = {0}, note = {0};
    uint64_t size = 0;

    if (!holes_find_runs(file, item->status, &found)) {
        if (errno == ETIMEDOUT)
            packer->cause =
                "it is too long to be searched for holes on this file system; remove it";
        return false;
    }

    const struct data_run *runs = (const struct data_run *)found.data;
    size_t count = found.size / sizeof(*runs);
    for (size_t i = 0; i < count; i++)
        size += le64toh(runs[i].size);
    if (size < (uint64_t)length) {
        message_put_bytes(&note, FIELD_RUNS, buffer_bytes(&found));
        message_put_number(&note, FIELD_LENGTH, (uint64_t)length);
        if (!packer_add_note(packer, buffer_bytes(&note)))
            return false;
    }
    check_attributes(packer, file, item->path);
    if (!add_header(packer, item, TAR_FILE, NULL, size))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_content(packer, file, le64toh(runs[i].offset), le64toh(runs[i].size)))
            return false;
    tar_writer_add_padding(&packer->unsent, size);
    return true;
}

static bool add_symlink(struct packer *packer, const struct packed *item)
{
    char target[PATH_MAX + 1] = "";

    return readlinkat(item->folder, item->name, target, PATH_MAX) >= 0 &&
           add_header(packer, item, TAR_SYMLINK, target, 0);
}

bool packer_add_file(struct packer *packer, const struct packed *item, int file)
{
    const char *first_name = hard_links_find(&packer->links, item->status);
    mode_t mode = item->status->st_mode;

    if (!S_ISREG(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode)) {
        losses_add(&packer->losses, LOSS_SPECIAL, item->path);
        return true;
    }
    if (first_name)
        return add_header(packer, item, TAR_HARD_LINK, first_name, 0);
    if (!hard_links_add(&packer->links, item->status, item->entry_name))
        losses_add(&packer->losses, LOSS_HARD_LINK, item->path);
    if (S_ISREG(mode))
        return add_regular(packer, item, file);
    return S_ISLNK(mode) ? add_symlink(packer, item) : add_header(packer, item, TAR_FIFO, NULL, 0);
}

bool packer_end(struct packer *packer)
{
    tar_writer_end(&packer->unsent);
    return flush(packer);
}

void packer_clear(struct packer *packer)
{
    buffer_clear(&packer->unsent);
    hard_links_clear(&packer->links);
    losses_clear(&packer->losses);
}
