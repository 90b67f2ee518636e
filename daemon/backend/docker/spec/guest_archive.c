#include "daemon/backend/docker/spec/guest_archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "protocol/memory.h"

#define MODE 0755

static la_ssize_t append(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    buffer_append(context, data, size);
    return (la_ssize_t)size;
}

struct buffer guest_archive_pack_files(const char *const *names, struct bytes content)
{
    struct archive *archive = xcheck(archive_write_new());
    struct archive_entry *entry = xcheck(archive_entry_new());
    struct buffer tar = {0};
    bool written = archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
                   archive_write_open(archive, &tar, NULL, append, NULL) == ARCHIVE_OK;

    for (; written && *names; names++) {
        bool is_folder = (*names)[strlen(*names) - 1] == '/';
        size_t size = is_folder ? 0 : content.size;

        archive_entry_set_mode(entry,
                               (is_folder ? AE_IFDIR : AE_IFREG) | (content.size ? MODE : 0));
        archive_entry_set_size(entry, (la_int64_t)size);
        archive_entry_set_pathname(entry, *names);
        written =
            archive_write_header(archive, entry) == ARCHIVE_OK &&
            (size == 0 || archive_write_data(archive, content.data, size) == (la_ssize_t)size);
    }
    /* With these entries and this output, only memory can fail. */
    xcheck(written && archive_write_close(archive) == ARCHIVE_OK ? tar.data : NULL);
    archive_entry_free(entry);
    archive_write_free(archive);
    return tar;
}

struct buffer guest_archive_pack(struct bytes program)
{
    /* The volume is read-only in a sandbox, so the runtime could not make this mount point. */
    return guest_archive_pack_files((const char *[]){GUEST_ARCHIVE_NAME, "channel/", NULL},
                                    program);
}

bool guest_archive_holds(struct bytes tar, struct bytes program)
{
    struct archive *archive = xcheck(archive_read_new());
    AUTO_FREE uint8_t *content = xmalloc(program.size);
    struct archive_entry *entry;
    bool holds = tar.size > 0 && archive_read_support_format_tar(archive) == ARCHIVE_OK &&
                 archive_read_open_memory(archive, tar.data, tar.size) == ARCHIVE_OK &&
                 archive_read_next_header(archive, &entry) == ARCHIVE_OK &&
                 archive_entry_mode(entry) == (AE_IFREG | MODE) &&
                 archive_entry_size(entry) == (la_int64_t)program.size &&
                 archive_read_data(archive, content, program.size) == (la_ssize_t)program.size &&
                 memcmp(content, program.data, program.size) == 0;

    archive_read_free(archive);
    return holds;
}
