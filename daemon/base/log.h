/*
 * The daemon's log: one line of bounded length an entry, with control characters escaped. It goes
 * to standard error, or where that is the journal, to the journal with fields.
 */
#pragma once

#include <sys/types.h>
#include <syslog.h>

#include "protocol/memory.h"

/* What an entry is about: the journal's SANDBOXD_UID, SANDBOXD_TASK and SANDBOXD_METHOD. */
struct log_subject {
    uid_t uid;
    const char *task;   /* or NULL */
    const char *method; /* or NULL */
};

/* The program's name in each entry. It starts as "sandboxd", and `name` is borrowed. */
void log_set_name(const char *name);

/* Looks whether standard error is the journal. */
void log_open(void);

/* Entries less urgent than `priority`, a syslog level, are dropped. It starts as LOG_INFO. */
void log_set_level(int priority);

/* A new string: a caller's `text`, in quotes that it cannot close. */
char *log_quote(const char *text);

/* `subject` may be NULL. */
void log_about(const struct log_subject *subject, int priority, const char *format, ...)
    PRINTF_LIKE(3, 4);

#define log_error(...) log_about(NULL, LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_about(NULL, LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_about(NULL, LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_about(NULL, LOG_DEBUG, __VA_ARGS__)
