#include "daemon/check/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct check_report {
    json_t *printed; /* a set of lines */
    unsigned count_of[CHECK_ERROR + 1];
};

struct check_report *check_report_new(void)
{
    struct check_report *report = xcalloc(1, sizeof(*report));

    report->printed = xcheck(json_object());
    return report;
}

/* Some sentences come from an image, and must not drive the terminal. */
static void blank_control_characters(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = ' ';
}

void check_report_add(struct check_report *report, enum check_level level, const char *format, ...)
{
    static const char *const words[] = {"ok", "warning", "error"};
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *line = xvasprintf(format, arguments);
    va_end(arguments);

    blank_control_characters(line);
    if (json_object_get(report->printed, line))
        return;
    json_object_set_new_nocheck(report->printed, line, json_true());
    report->count_of[level]++;
    printf("%-8s %s\n", words[level], line);
    fflush(stdout);
}

enum check_level check_report_level_of(const struct config *config, const struct profile *profile)
{
    return strcmp(profile->name, config->default_profile) == 0 ? CHECK_ERROR : CHECK_WARNING;
}

bool check_report_finish(struct check_report *report)
{
    unsigned errors = report->count_of[CHECK_ERROR];
    unsigned warnings = report->count_of[CHECK_WARNING];

    printf("sandboxd %s serve: %u error%s, %u warning%s\n", errors ? "cannot" : "can", errors,
           errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
    json_decref(report->printed);
    free(report);
    return errors == 0;
}
