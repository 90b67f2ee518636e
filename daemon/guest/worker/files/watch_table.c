#include "daemon/guest/worker/files/watch_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>

#include "daemon/guest/worker/files/path.h"
#include "protocol/memory.h"

struct watched {
    int descriptor;
    char *name;
};

/* Where it is, or would go. */
static size_t place_of(const struct watch_table *table, int descriptor)
{
    size_t low = 0, high = table->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (table->rows[middle].descriptor < descriptor)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const char *watch_table_find(const struct watch_table *table, int descriptor)
{
    size_t place = place_of(table, descriptor);

    return place < table->count && table->rows[place].descriptor == descriptor
               ? table->rows[place].name
               : NULL;
}

static void free_name(struct watch_table *table, char *name)
{
    table->name_bytes -= strlen(name);
    free(name);
}

void watch_table_remove(struct watch_table *table, int descriptor)
{
    if (!watch_table_find(table, descriptor))
        return;

    size_t place = place_of(table, descriptor);
    struct watched *row = &table->rows[place];
    free_name(table, row->name);
    memmove(row, row + 1, (--table->count - place) * sizeof(*row));
}

bool watch_table_put(struct watch_table *table, int descriptor, const char *name)
{
    watch_table_remove(table, descriptor);
    if (table->count == WATCH_TABLE_MAX_FOLDERS || table->name_bytes > WATCH_TABLE_MAX_NAMES)
        return false;
    /* Pages that are never touched cost nothing. */
    if (!table->rows)
        table->rows = xmalloc(WATCH_TABLE_MAX_FOLDERS * sizeof(*table->rows));

    size_t place = place_of(table, descriptor);
    struct watched *row = &table->rows[place];
    memmove(row + 1, row, (table->count++ - place) * sizeof(*row));
    *row = (struct watched){descriptor, xstrdup(name)};
    table->name_bytes += strlen(name);
    return true;
}

void watch_table_remove_tree(struct watch_table *table, int inotify, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < table->count; i++) {
        struct watched row = table->rows[i];

        if (path_is_inside(row.name, name)) {
            inotify_rm_watch(inotify, row.descriptor);
            free_name(table, row.name);
        } else {
            table->rows[kept++] = row;
        }
    }
    table->count = kept;
}

void watch_table_clear(struct watch_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->rows[i].name);
    free(table->rows);
    *table = (struct watch_table){0};
}
