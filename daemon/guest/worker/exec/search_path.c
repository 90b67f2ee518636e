#include "daemon/guest/worker/exec/search_path.h"

#include <string.h>

#include "daemon/guest/system/variables.h"
#include "protocol/buffer.h"
#include "protocol/memory.h"

static struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

/* Splits the first entry off a list. */
static struct bytes take_entry(struct bytes *list)
{
    const uint8_t *colon = memchr(list->data, ':', list->size);
    struct bytes entry = bytes_take(list, colon ? (size_t)(colon - list->data) : list->size);

    bytes_take(list, 1);
    return entry;
}

bool search_path_next(const char **folders, const char *name, char path[static PATH_MAX])
{
    size_t name_size = strlen(name) + 1;

    while (*folders) {
        const char *folder = *folders;
        size_t size = strcspn(folder, ":");

        *folders = folder[size] ? folder + size + 1 : NULL;
        if (size + 1 + name_size > PATH_MAX)
            continue;
        /* An empty entry is the working directory. */
        memcpy(path, folder, size);
        if (size > 0)
            path[size++] = '/';
        memcpy(path + size, name, name_size);
        return true;
    }
    return false;
}

static bool contains(struct bytes list, struct bytes wanted)
{
    while (list.size > 0) {
        struct bytes entry = take_entry(&list);

        if (bytes_equal(entry, wanted))
            return true;
    }
    return false;
}

/* Adds the entries of `list`, up to the first that is in `stop`. */
static void add_entries(struct buffer *merged, struct bytes list, struct bytes stop)
{
    while (list.size > 0) {
        struct bytes entry = take_entry(&list);

        if (contains(stop, entry))
            return;
        if (entry.size == 0 || contains(buffer_bytes(merged), entry))
            continue;
        if (merged->size > 0)
            buffer_append(merged, ":", 1);
        buffer_append(merged, entry.data, entry.size);
    }
}

char *search_path_merge(const char *login, const char *image)
{
    struct buffer merged = {0};

    add_entries(&merged, bytes_of(login), bytes_of(DEFAULT_PATH));
    add_entries(&merged, bytes_of(image), bytes_of(NULL));
    add_entries(&merged, bytes_of(login), bytes_of(NULL));
    buffer_append(&merged, "", 1);
    return (char *)merged.data;
}
