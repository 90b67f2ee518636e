/* The counts of a copy, and the line that shows them while standard error is a terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_INTERVAL_MS 100

/* It starts as all zeros. Its owner adds to the counts. */
struct progress {
    json_int_t files;
    json_int_t folders;
    json_int_t links;
    json_int_t bytes;
    json_int_t skipped;
    json_int_t total; /* the bytes that are expected, if that is known: the line then has a bar */
    int64_t due_ms;
    bool shown;
};

/* Draws the line, at most once in each interval. */
void progress_show(struct progress *progress);

/* Erases the line, so that a message or the shell's prompt can take its place. */
void progress_hide(struct progress *progress);

/* The counts, as a new object. */
json_t *progress_to_json(const struct progress *progress);
