/* Checks the records of an interpreter, which runs hostile code, and turns them into JSON. */
#pragma once

#include <jansson.h>

#include "protocol/message.h"

/* Starts as zeros. */
struct cell_report {
    json_t *results; /* NULL until there is one */
    size_t main;     /* 1 + the index of the last expression's value, or 0 */
    json_t *error;   /* or NULL */
    size_t size;     /* about what all of it takes in memory */
    bool is_truncated;
};

/* Adds a record, if it is sound and there is room. Those of other kinds are passed over. */
void cell_report_add(struct cell_report *report, enum field field, struct bytes record);

/* Gives up the results so far, which frees their room. The caller owns them. NULL if none. */
json_t *cell_report_take_results(struct cell_report *report);

void cell_report_clear(struct cell_report *report);
