/* The daemon's log: one line an entry, on standard error. Control characters are escaped. */
#pragma once

#include <syslog.h>

#include "protocol/memory.h"

/* Entries less urgent than `priority`, a syslog level, are dropped. It starts as LOG_INFO. */
void log_set_level(int priority);

void log_write(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_write(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)
