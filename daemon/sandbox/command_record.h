/* A caller's command, from its start until its end becomes a `command` event. */
#pragma once

#include <jansson.h>

#include "protocol/buffer.h"
#include "protocol/error.h"

struct sandbox;

/* Zeros are no command. */
struct command_record {
    struct buffer text; /* its start alone, if it is long */
    char *user;         /* NULL is the sandbox's own */
    double started_at;  /* by the wall clock */
};

/* `text` is kept as it is. `user` may be NULL. */
struct command_record command_record_start(const char *text, const char *user);

/* Appends a word, or an array of them, as a shell would need it. Each accepts NULL. */
void command_record_add_word(struct command_record *record, const char *word);
void command_record_add_words(struct command_record *record, const json_t *words);

/*
 * Each adds the event, and clears the record. `result` is an object as `exec` answers; one that has
 * no `reason` stands for success.
 */
void command_record_end(struct command_record *record, struct sandbox *sandbox,
                        const json_t *result);
void command_record_fail(struct command_record *record, struct sandbox *sandbox,
                         enum error_kind why);

void command_record_clear(struct command_record *record);
