#include "protocol/tar_writer.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "protocol/memory.h"

#define PUT_NUMBER(field, number) put_number(field, sizeof(field), number)
#define PUT_TEXT(field, text) memcpy(field, text, MIN(strlen(text), sizeof(field)))
#define LONGEST_SHORT_NAME sizeof(((struct tar_header *)NULL)->name)

/* In octal if that fits, else in base 256. */
static void put_number(char *field, size_t size, uint64_t number)
{
    if (number >> (3 * (size - 1)) == 0) {
        for (size_t i = size - 1; i > 0; i--, number >>= 3)
            field[i - 1] = (char)('0' + (number & 7));
        return;
    }
    for (size_t i = size - 1; i > 0; i--, number >>= 8)
        field[i] = (char)(number & 0xff);
    field[0] = (char)0x80;
}

static void add_zeros(struct buffer *archive, size_t size)
{
    if (size > 0)
        memset(buffer_reserve(archive, size), 0, size);
    archive->size += size;
}

void tar_writer_add_padding(struct buffer *archive, uint64_t content_size)
{
    add_zeros(archive, tar_padding(content_size));
}

static void add_header(struct buffer *archive, const struct tar_entry *entry)
{
    struct tar_header header = {.type = (char)entry->type, .magic = "ustar", .version = {'0', '0'}};

    PUT_TEXT(header.name, entry->name);
    if (entry->target)
        PUT_TEXT(header.target, entry->target);
    PUT_NUMBER(header.mode, entry->mode);
    PUT_NUMBER(header.uid, entry->uid);
    PUT_NUMBER(header.gid, entry->gid);
    PUT_NUMBER(header.size, entry->size);
    PUT_NUMBER(header.modified, (uint64_t)MAX(entry->modified.tv_sec, 0));
    put_number(header.checksum, sizeof(header.checksum) - 1, tar_checksum(&header));
    header.checksum[sizeof(header.checksum) - 1] = ' ';
    buffer_append(archive, &header, sizeof(header));
}

static void add_extension(struct buffer *archive, enum tar_type type, const char *text, size_t size)
{
    add_header(archive, &(struct tar_entry){type, "././@Extension", .mode = 0644, .size = size});
    buffer_append(archive, text, size);
    tar_writer_add_padding(archive, size);
}

/* Not in a pax header, whose names must be UTF-8. */
static void add_if_long(struct buffer *archive, enum tar_type type, const char *name)
{
    if (name && strlen(name) > LONGEST_SHORT_NAME)
        add_extension(archive, type, name, strlen(name) + 1);
}

/* A record starts with its own length, which for a time always has two digits. */
static void add_exact_time(struct buffer *archive, struct timespec time)
{
    bool is_negative = time.tv_sec < 0;
    bool borrows = is_negative && time.tv_nsec > 0;
    unsigned long long seconds = (unsigned long long)time.tv_sec + borrows;
    char record[64];
    int size = snprintf(record, sizeof(record), "00 mtime=%s%llu.%09ld\n", is_negative ? "-" : "",
                        is_negative ? -seconds : seconds,
                        borrows ? TAR_NANOSECONDS - time.tv_nsec : time.tv_nsec);

    record[0] = (char)('0' + size / 10);
    record[1] = (char)('0' + size % 10);
    add_extension(archive, TAR_PAX, record, (size_t)size);
}

void tar_writer_add_entry(struct buffer *archive, const struct tar_entry *entry)
{
    AUTO_FREE char *slashed = entry->type == TAR_FOLDER ? xasprintf("%s/", entry->name) : NULL;
    struct tar_entry written = *entry;

    if (slashed)
        written.name = slashed;
    written.modified = tar_mend_time(entry->modified);
    if (written.has_time && (written.modified.tv_nsec != 0 || written.modified.tv_sec < 0))
        add_exact_time(archive, written.modified);
    add_if_long(archive, TAR_LONG_TARGET, written.target);
    add_if_long(archive, TAR_LONG_NAME, written.name);
    add_header(archive, &written);
}

/* POSIX has an empty value delete the field. */
void tar_writer_omit_times(struct buffer *archive)
{
    static const char record[] = "9 mtime=\n";

    add_extension(archive, TAR_PAX_GLOBAL, record, strlen(record));
}

void tar_writer_end(struct buffer *archive)
{
    add_zeros(archive, 2 * TAR_BLOCK_SIZE);
}
