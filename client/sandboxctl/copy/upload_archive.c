#include "client/sandboxctl/copy/upload_archive.h"

#include <sys/param.h>
#include <unistd.h>

#include "client/sandboxctl/copy/archive_call.h"
#include "protocol/tar_writer.h"

#define PIECE_SIZE ((size_t)128 << 10)

struct packing {
    struct source *source;
    struct progress *progress;
    struct archive_call call;
    struct buffer unsent;
    struct buffer start; /* of a file */
    bool failed;
};

static bool send_if_full(struct packing *packing)
{
    struct bytes rest = buffer_bytes(&packing->unsent);
    if (rest.size < PIECE_SIZE)
        return true;
    packing->unsent.size = 0;
    return archive_call_write(&packing->call, rest);
}

/* False also if the file does not have the size that its header gave. */
static bool add_rest(struct packing *packing, int fd, uint64_t left)
{
    while (left > 0 && send_if_full(packing)) {
        size_t most = (size_t)MIN(left, PIECE_SIZE - packing->unsent.size);
        ssize_t size = read(fd, buffer_reserve(&packing->unsent, most), most);
        if (size <= 0)
            return false;
        packing->unsent.size += (size_t)size;
        packing->progress->bytes += size;
        left -= (size_t)size;
    }
    return left == 0;
}

static bool add_file(struct packing *packing, const struct source_entry *entry,
                     struct tar_entry *header)
{
    struct buffer *start = &packing->start;
    AUTO_CLOSE int fd = source_open(packing->source, entry, start);
    if (fd < 0)
        return true;

    /* The name may have been given to another file since it was listed. */
    struct stat status = {.st_size = (off_t)start->size};
    if (start->size > SOURCE_SMALL_FILE &&
        (fstat(fd, &status) < 0 || (uint64_t)status.st_size < start->size))
        return false;
    header->size = (uint64_t)status.st_size;
    tar_writer_add_entry(&packing->unsent, header);
    buffer_append(&packing->unsent, start->data, start->size);
    packing->progress->bytes += (json_int_t)start->size;
    if (!add_rest(packing, fd, header->size - start->size))
        return false;
    tar_writer_add_padding(&packing->unsent, header->size);
    packing->progress->files++;
    return true;
}

static bool add_entry(struct packing *packing, const struct source_entry *entry)
{
    mode_t mode = entry->status->st_mode;
    struct tar_entry header = {TAR_FILE, *entry->relative ? entry->relative : ".", entry->target,
                               mode & ACCESSPERMS};
    if (S_ISREG(mode))
        return add_file(packing, entry, &header);
    header.type = S_ISDIR(mode) ? TAR_FOLDER : TAR_SYMLINK;
    tar_writer_add_entry(&packing->unsent, &header);
    packing->progress->folders += S_ISDIR(mode);
    packing->progress->links += S_ISLNK(mode);
    return true;
}

static bool visit(void *context, const struct source_entry *entry)
{
    struct packing *packing = context;
    packing->failed = packing->failed || !add_entry(packing, entry) || !send_if_full(packing);
    return !packing->failed;
}

bool upload_archive(struct source *source)
{
    struct packing packing = {source, transfer_progress(source->transfer)};
    json_t *params = transfer_params(source->transfer, source->remote);
    json_object_set_new(params, "stream_input", json_true());
    if (!archive_call_start(&packing.call, source->transfer, "write_archive", params, NULL, NULL))
        return false;

    tar_writer_omit_times(&packing.unsent);
    source_walk(source, visit, &packing);
    tar_writer_end(&packing.unsent);
    if (packing.failed || !archive_call_write(&packing.call, buffer_bytes(&packing.unsent)))
        archive_call_cancel(&packing.call);
    buffer_clear(&packing.unsent);
    buffer_clear(&packing.start);

    json_auto_t *result = archive_call_end(&packing.call);
    return result != NULL;
}
