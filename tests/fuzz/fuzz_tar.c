/* An archive, through the tar reader; and what that finds, through the writer and back. */
#include <stdio.h>
#include <string.h>

#include "protocol/memory.h"
#include "protocol/tar_reader.h"
#include "protocol/tar_writer.h"
#include "tests/fuzz/harness.h"

struct reading {
    struct tar_reader *reader;
    struct buffer copy; /* all that was found, written anew */
    uint64_t left;      /* of the entry's content */
};

static void check_name(const char *name)
{
    AUTO_FREE char *relative = tar_reader_relative_name(name);
    AUTO_FREE char *framed = xasprintf("/%s/", relative ? relative : name);

    if (!relative)
        REQUIRE(*name == '/' || strstr(framed, "/../"));
    else if (*relative)
        REQUIRE(!strstr(framed, "/../") && !strstr(framed, "/./") && !strstr(framed, "//"));
}

static void take_entry(struct reading *reading)
{
    struct tar_entry entry = *tar_reader_entry(reading->reader);
    AUTO_FREE char *name = xstrdup(entry.name);

    REQUIRE(reading->left == 0 && entry.mode <= 07777);
    REQUIRE(entry.type == TAR_NOTE || (entry.type >= TAR_FILE && entry.type <= TAR_FIFO));
    REQUIRE(entry.type == TAR_FILE || entry.type == TAR_NOTE || entry.size == 0);
    REQUIRE(entry.modified.tv_nsec >= 0 && entry.modified.tv_nsec < TAR_NANOSECONDS);
    check_name(entry.name);
    check_name(entry.target);
    reading->left = entry.size;

    /* The writer gives a folder its slash, and every entry a time. */
    if (entry.type == TAR_FOLDER && *name && strchr(name, '\0')[-1] == '/')
        strchr(name, '\0')[-1] = '\0';
    entry.name = name;
    if (!entry.has_time || entry.modified.tv_sec == INT64_MIN)
        entry.modified = (struct timespec){0};
    tar_writer_add_entry(&reading->copy, &entry);
}

static void feed(struct reading *reading, struct bytes input)
{
    struct bytes content;
    enum tar_event event;

    while ((event = tar_reader_next(reading->reader, &input, &content)) != TAR_NEEDS_INPUT) {
        REQUIRE((event == TAR_FAULT) == (tar_reader_fault(reading->reader) != NULL));
        if (event == TAR_FAULT)
            return;
        if (event == TAR_ENTRY) {
            take_entry(reading);
            continue;
        }
        REQUIRE(content.size > 0 && content.size <= reading->left);
        buffer_append(&reading->copy, content.data, content.size);
        reading->left -= content.size;
        if (reading->left == 0)
            tar_writer_add_padding(&reading->copy, tar_reader_entry(reading->reader)->size);
    }
    REQUIRE(input.size == 0);
}

/* Returns whether the archive was whole. */
static bool copy_archive(struct bytes archive, bool in_pieces, struct buffer *copy)
{
    AUTO_TAR_READER struct tar_reader *reader = tar_reader_new();
    struct reading reading = {reader};

    tar_reader_accept_notes(reader);
    if (in_pieces) {
        struct pieces pieces = harness_cut(archive);

        for (struct bytes piece; harness_next_piece(&pieces, &piece);)
            feed(&reading, piece);
    } else {
        feed(&reading, archive);
    }

    bool is_whole = tar_reader_finish(reader);
    REQUIRE(is_whole ? reading.left == 0 : tar_reader_fault(reader) != NULL);
    if (is_whole)
        tar_writer_end(&reading.copy);
    *copy = reading.copy;
    return is_whole;
}

static void check(struct bytes archive)
{
    AUTO_BUFFER struct buffer at_once = {0}, in_pieces = {0}, again = {0};
    bool is_whole = copy_archive(archive, false, &at_once);

    REQUIRE(copy_archive(archive, true, &in_pieces) == is_whole);
    REQUIRE(bytes_equal(buffer_bytes(&at_once), buffer_bytes(&in_pieces)));
    if (!is_whole)
        return;
    REQUIRE(copy_archive(buffer_bytes(&at_once), false, &again));
    REQUIRE(bytes_equal(buffer_bytes(&at_once), buffer_bytes(&again)));
}

/* Nearly every change to a header would otherwise end at its checksum. */
static void mend_checksums(struct buffer *archive)
{
    for (size_t at = 0; at + TAR_BLOCK_SIZE <= archive->size; at += TAR_BLOCK_SIZE) {
        struct tar_header *header = (struct tar_header *)(archive->data + at);

        if (header->checksum[0])
            snprintf(header->checksum, sizeof(header->checksum), "%06o", tar_checksum(header));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer mended = {0};

    check((struct bytes){data, size});
    buffer_append(&mended, data, size);
    mend_checksums(&mended);
    check(buffer_bytes(&mended));
    return 0;
}
