#include "protocol/tar_reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "protocol/memory.h"
#include "protocol/tar_pax.h"

/* Of a long name or a pax header, which may hold extended attributes. */
#define MAX_EXTENSION ((uint64_t)1 << 20)
#define READ_NUMBER(field, number) read_number(field, sizeof(field), number)

enum state {
    IN_HEADER,
    IN_EXTENSION,
    IN_CONTENT,
    PAST_END,
};

struct tar_reader {
    bool accepts_notes;
    enum state state;
    uint64_t offset;
    uint64_t left; /* of the extension or the content */
    size_t padding;
    struct tar_header header;
    size_t header_size;
    struct buffer extension;
    struct tar_pax global;
    struct tar_pax next; /* for the entry to come, from any kind of extension */
    bool awaits_entry;
    struct tar_pax current; /* owns the entry's strings */
    struct tar_entry entry;
    char *fault;
};

static void set_damaged(struct tar_reader *reader, const char *how)
{
    reader->fault =
        xasprintf("the archive is damaged before byte %" PRIu64 ": %s", reader->offset, how);
}

static bool is_zeros(const void *data, size_t size)
{
    const uint8_t *bytes = data;

    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* Two's complement, after a first bit that marks it. */
static bool read_base_256(const uint8_t *field, size_t size, int64_t *number)
{
    *number = (field[0] & 0x3f) - (field[0] & 0x40);
    for (size_t i = 1; i < size; i++)
        if (__builtin_mul_overflow(*number, 256, number) ||
            __builtin_add_overflow(*number, field[i], number))
            return false;
    return true;
}

static bool read_number(const char *field, size_t size, int64_t *number)
{
    const char *end = field + size;

    if ((uint8_t)field[0] & 0x80)
        return read_base_256((const uint8_t *)field, size, number);
    while (field < end && *field == ' ')
        field++;
    for (*number = 0; field < end && *field >= '0' && *field <= '7'; field++)
        *number = *number * 8 + (*field - '0');
    return field == end || *field == ' ' || *field == '\0';
}

/* Names the usual mistake, if the archive's first bytes show it. */
static bool refuse_compressed(struct tar_reader *reader)
{
    static const char *const kinds[][2] = {
        {"\x1f\x8b", "gzip"},         {"BZh", "bzip2"},      {"\3757zXZ", "xz"},
        {"\x28\xb5\x2f\xfd", "zstd"}, {"PK\x03\x04", "zip"},
    };

    for (size_t i = 0; reader->offset <= TAR_BLOCK_SIZE && i < COUNT_OF(kinds); i++)
        if (strncmp(reader->header.name, kinds[i][0], strlen(kinds[i][0])) == 0)
            reader->fault = xasprintf("the archive is compressed with %s; send an uncompressed tar",
                                      kinds[i][1]);
    return reader->fault != NULL;
}

/* GNU's format, whose magic ends in a space, has other things in the place of the prefix. */
static char *name_in(const struct tar_header *header)
{
    if (memcmp(header->magic, "ustar", sizeof(header->magic)) != 0 || !header->prefix[0])
        return xstrndup(header->name, sizeof(header->name));
    return xasprintf("%.*s/%.*s", (int)sizeof(header->prefix), header->prefix,
                     (int)sizeof(header->name), header->name);
}

static void expect(struct tar_reader *reader, enum state state, uint64_t size)
{
    reader->state = size > 0 ? state : IN_HEADER;
    reader->left = size;
    reader->padding = tar_padding(size);
}

static bool settle_type(struct tar_reader *reader)
{
    struct tar_entry *entry = &reader->entry;
    char type = reader->header.type;

    /* The oldest format has no letter for a file or a folder, and `7` is a contiguous file. */
    if (type == '\0' || type == TAR_FILE || type == '7')
        type = *entry->name && strchr(entry->name, '\0')[-1] == '/' ? TAR_FOLDER : TAR_FILE;
    if (type == 'S' || reader->current.is_sparse)
        reader->fault = xasprintf("%.512s is stored as a sparse file; make the archive without "
                                  "tar's --sparse, or with bsdtar's --no-read-sparse",
                                  entry->name);
    else if (type == TAR_NOTE ? !reader->accepts_notes : type < TAR_FILE || type > TAR_FIFO)
        reader->fault = xasprintf("%.512s has the tar type %#x, which is not a file, a folder or "
                                  "a link",
                                  entry->name, (uint8_t)type);
    else
        entry->type = (enum tar_type)type;
    return !reader->fault;
}

static bool begin_entry(struct tar_reader *reader, uint64_t size)
{
    const struct tar_header *header = &reader->header;
    struct tar_pax *own = &reader->current;
    int64_t mode, seconds, uid, gid;

    if (!READ_NUMBER(header->mode, &mode) || !READ_NUMBER(header->modified, &seconds)) {
        set_damaged(reader, "a header has a malformed number");
        return false;
    }
    tar_pax_clear(own);
    *own = TAKE_LEAVING(reader->next, (struct tar_pax){0});
    reader->awaits_entry = false;
    if (!own->name)
        own->name = name_in(header);
    if (!own->target)
        own->target = xstrndup(header->target, sizeof(header->target));

    const struct tar_pax *timed = own->time != PAX_TIME_UNSAID ? own : &reader->global;
    reader->entry = (struct tar_entry){
        .name = own->name,
        .target = own->target,
        .mode = (mode_t)(mode & 07777),
        .uid = READ_NUMBER(header->uid, &uid) ? (uid_t)uid : 0,
        .gid = READ_NUMBER(header->gid, &gid) ? (gid_t)gid : 0,
        .has_time = timed->time != PAX_TIME_DELETED,
        .modified = timed->time == PAX_TIME_GIVEN ? timed->modified : (struct timespec){seconds},
    };
    if (!settle_type(reader))
        return false;
    if (reader->entry.type == TAR_FILE || reader->entry.type == TAR_NOTE)
        reader->entry.size = own->has_size ? own->size : size;
    expect(reader, IN_CONTENT, reader->entry.size);
    return true;
}

static bool is_extension(char type)
{
    return type == TAR_LONG_NAME || type == TAR_LONG_TARGET || type == TAR_PAX ||
           type == TAR_PAX_GLOBAL;
}

/* True if it is an entry's. */
static bool take_header(struct tar_reader *reader)
{
    const struct tar_header *header = &reader->header;
    int64_t checksum, size;

    if (is_zeros(header, sizeof(*header)) && !reader->awaits_entry) {
        reader->state = PAST_END;
    } else if (!READ_NUMBER(header->checksum, &checksum) || checksum != tar_checksum(header)) {
        if (!refuse_compressed(reader))
            set_damaged(reader, "a header has the wrong checksum, or this is not a tar");
    } else if (!READ_NUMBER(header->size, &size) || size < 0) {
        set_damaged(reader, "a header has a malformed size");
    } else if (!is_extension(header->type)) {
        return begin_entry(reader, (uint64_t)size);
    } else if ((uint64_t)size > MAX_EXTENSION) {
        set_damaged(reader, "a long name or a pax header is larger than 1 MiB");
    } else {
        reader->awaits_entry |= header->type != TAR_PAX_GLOBAL;
        reader->extension.size = 0;
        expect(reader, IN_EXTENSION, (uint64_t)size);
    }
    return false;
}

static void take_extension(struct tar_reader *reader)
{
    struct bytes text = buffer_bytes(&reader->extension);
    char type = reader->header.type;

    if (type == TAR_LONG_NAME || type == TAR_LONG_TARGET) {
        char **name = type == TAR_LONG_NAME ? &reader->next.name : &reader->next.target;

        free(*name);
        *name = xstrndup((const char *)text.data, text.size);
    } else if (!tar_pax_read(type == TAR_PAX ? &reader->next : &reader->global, text)) {
        set_damaged(reader, "a pax header is malformed");
    }
}

static struct bytes take(struct tar_reader *reader, struct bytes *input, uint64_t most)
{
    struct bytes piece = bytes_take(input, (size_t)MIN(most, input->size));

    reader->offset += piece.size;
    return piece;
}

static bool feed_header(struct tar_reader *reader, struct bytes *input)
{
    reader->padding -= take(reader, input, reader->padding).size;

    struct bytes piece = take(reader, input, TAR_BLOCK_SIZE - reader->header_size);
    if (piece.size == 0)
        return false;
    memcpy((uint8_t *)&reader->header + reader->header_size, piece.data, piece.size);
    reader->header_size = (reader->header_size + piece.size) % TAR_BLOCK_SIZE;
    return reader->header_size == 0 && take_header(reader);
}

static struct bytes take_body(struct tar_reader *reader, struct bytes *input)
{
    struct bytes piece = take(reader, input, reader->left);

    reader->left -= piece.size;
    if (reader->left == 0)
        reader->state = IN_HEADER;
    return piece;
}

static void feed_extension(struct tar_reader *reader, struct bytes *input)
{
    struct bytes piece = take_body(reader, input);

    buffer_append(&reader->extension, piece.data, piece.size);
    if (reader->left == 0)
        take_extension(reader);
}

/* Anything but zeros there would be entries that are lost unseen. */
static void feed_past_end(struct tar_reader *reader, struct bytes *input)
{
    struct bytes piece = bytes_take(input, input->size);

    if (!is_zeros(piece.data, piece.size))
        set_damaged(reader, "more follows its end");
}

enum tar_event tar_reader_next(struct tar_reader *reader, struct bytes *input,
                               struct bytes *content)
{
    while (!reader->fault && input->size > 0) {
        switch (reader->state) {
        case IN_HEADER:
            if (feed_header(reader, input))
                return TAR_ENTRY;
            break;
        case IN_EXTENSION:
            feed_extension(reader, input);
            break;
        case IN_CONTENT:
            *content = take_body(reader, input);
            return TAR_CONTENT;
        case PAST_END:
            feed_past_end(reader, input);
            break;
        }
    }
    return reader->fault ? TAR_FAULT : TAR_NEEDS_INPUT;
}

bool tar_reader_finish(struct tar_reader *reader)
{
    if (!reader->fault && reader->state != PAST_END && !refuse_compressed(reader))
        reader->fault = xasprintf(
            "the archive is cut short after %" PRIu64 " bytes, or is not a tar", reader->offset);
    return !reader->fault;
}

const struct tar_entry *tar_reader_entry(const struct tar_reader *reader)
{
    return &reader->entry;
}

const char *tar_reader_fault(const struct tar_reader *reader)
{
    return reader->fault;
}

char *tar_reader_relative_name(const char *name)
{
    AUTO_FREE char *relative = xmalloc(strlen(name) + 1);
    char *end = relative;

    if (*name == '/')
        return NULL;
    for (size_t size; *name; name += size + strspn(name + size, "/")) {
        size = strcspn(name, "/");
        if (size == 2 && name[0] == '.' && name[1] == '.')
            return NULL;
        if (size == 1 && name[0] == '.')
            continue;
        if (end > relative)
            *end++ = '/';
        end = mempcpy(end, name, size);
    }
    *end = '\0';
    return TAKE(relative);
}

struct tar_reader *tar_reader_new(void)
{
    return xcalloc(1, sizeof(struct tar_reader));
}

void tar_reader_accept_notes(struct tar_reader *reader)
{
    reader->accepts_notes = true;
}

void tar_reader_free_at(struct tar_reader **variable)
{
    struct tar_reader *reader = *variable;

    if (!reader)
        return;
    buffer_clear(&reader->extension);
    tar_pax_clear(&reader->global);
    tar_pax_clear(&reader->next);
    tar_pax_clear(&reader->current);
    free(reader->fault);
    free(reader);
}
