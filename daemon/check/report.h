/* The findings of `sandboxd --check`, one a line on standard output. */
#pragma once

#include "daemon/config/config.h"

struct check_report;

enum check_level {
    CHECK_OK,
    CHECK_WARNING,
    CHECK_ERROR, /* the daemon would not start, or could not serve its default profile */
};

struct check_report *check_report_new(void);

/* A line that has been printed is not printed again. */
void check_report_add(struct check_report *report, enum check_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The level of a fault that stops this profile alone. */
enum check_level check_report_level_of(const struct config *config, const struct profile *profile);

/* Prints the verdict, and frees the report. True if there was no error. */
bool check_report_finish(struct check_report *report);
