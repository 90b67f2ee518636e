/* The folders that an inotify instance watches: the name of each, by its watch descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WATCH_TABLE_MAX_FOLDERS 65536
#define WATCH_TABLE_MAX_NAMES ((size_t)8 << 20)

/* Starts as zeros. */
struct watch_table {
    struct watched *rows; /* in the order of their descriptors */
    size_t count;
    size_t name_bytes;
};

/* Adds or renames a folder. False if the table is full. */
bool watch_table_put(struct watch_table *table, int descriptor, const char *name);
const char *watch_table_find(const struct watch_table *table, int descriptor); /* or NULL */
void watch_table_remove(struct watch_table *table, int descriptor);

/* Stops watching the folder `name`, and those below it. */
void watch_table_remove_tree(struct watch_table *table, int inotify, const char *name);
void watch_table_clear(struct watch_table *table);
