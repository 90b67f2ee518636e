/* Turns what the engine streams during a pull or build into text for people. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "protocol/buffer.h"

#define FETCH_LOG_MAX_TEXT (4 << 20)
#define FETCH_LOG_MAX_TAIL 8192

struct fetch_log;

struct fetch_log *fetch_log_new(void);
void fetch_log_free(struct fetch_log *log);

/* Takes one of the engine's lines. Of those that only count bytes, it keeps one in two seconds. */
void fetch_log_add(struct fetch_log *log, const json_t *line, double now);

/* Adds a piece of what a program printed. */
void fetch_log_write(struct fetch_log *log, const char *text);

/* Adds a line of the daemon's own. */
void fetch_log_say(struct fetch_log *log, const char *sentence);

/* All so far, valid until the next addition. Past the bound, a last line says that it is cut. */
struct bytes fetch_log_text(const struct fetch_log *log);

/* The engine's words, borrowed, if it has reported a failure; else NULL. */
const char *fetch_log_failure(const struct fetch_log *log);

/* The caller frees these two. They see the true end, even where the text is cut. */
char *fetch_log_tail(const struct fetch_log *log);
char *fetch_log_last_words(const struct fetch_log *log); /* not the builder's chatter; or NULL */
