#include "daemon/sandbox/command_record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/sandbox/command_result.h"
#include "daemon/sandbox/sandbox_private.h"
#include "daemon/settings/value.h"
#include "protocol/text.h"
#include "protocol/utf8.h"

#define MAX_TEXT ((size_t)4 << 10)
#define MAX_USER 256

static void append(struct command_record *record, const char *text)
{
    buffer_append(&record->text, text, strnlen(text, MAX_TEXT - record->text.size));
}

struct command_record command_record_start(const char *text, const char *user)
{
    struct command_record record = {.user = user ? xstrndup(user, MAX_USER) : NULL,
                                    .started_at = timer_wall_clock()};

    append(&record, text);
    return record;
}

void command_record_add_word(struct command_record *record, const char *word)
{
    bool is_first = record->text.size == 0;

    if (!word)
        return;
    append(record, is_first ? "" : " ");
    /* A first word with `=` would be an assignment. */
    if (*word && !word[strspn(word, VALUE_ALPHANUMERIC "_@%+=:,./-")] &&
        !(is_first && strchr(word, '='))) {
        append(record, word);
        return;
    }
    append(record, "'");
    for (; *word && record->text.size < MAX_TEXT; word++)
        append(record, *word == '\'' ? "'\"'\"'" : (const char[]){*word, '\0'});
    append(record, "'");
}

void command_record_add_words(struct command_record *record, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words) && record->text.size < MAX_TEXT; i++)
        command_record_add_word(record, json_string_value(json_array_get(words, i)));
}

/* A new object: the event of one that has succeeded just now. */
static json_t *describe(struct command_record *record, const struct sandbox *sandbox)
{
    struct buffer *text = &record->text;
    const char *user = record->user ? record->user : container_info(sandbox->container)->user;
    double elapsed = fmax(timer_wall_clock() - record->started_at, 0);

    text->size -= utf8_unfinished_suffix(text->data, text->size);
    buffer_append(text, "", 1);
    return xcheck(json_pack("{so so si ss sf s[]}", "command", text_to_json((char *)text->data),
                            "user", text_to_json(user ? user : "root"), "exit_code", 0, "reason",
                            "exited", "elapsed", round(elapsed * 1e6) / 1e6, "limits_hit"));
}

static void emit(struct command_record *record, struct sandbox *sandbox, json_t *details)
{
    sandbox->activity.commands++;
    activity_emit(sandbox, "command", details);
    command_record_clear(record);
}

void command_record_end(struct command_record *record, struct sandbox *sandbox,
                        const json_t *result)
{
    static const char *const copied[] = {"exit_code", "reason", "elapsed", "limits_hit"};
    json_t *details = describe(record, sandbox);

    for (size_t i = 0; i < COUNT_OF(copied); i++)
        if (json_object_get(result, copied[i]))
            json_object_set(details, copied[i], json_object_get(result, copied[i]));
    emit(record, sandbox, details);
}

void command_record_fail(struct command_record *record, struct sandbox *sandbox,
                         enum error_kind why)
{
    json_t *details = describe(record, sandbox);

    if (why == ERROR_CANCELLED || why == ERROR_DEADLINE_EXCEEDED)
        json_object_update_new(
            details, command_killed(why == ERROR_CANCELLED ? CALL_CANCELLED : CALL_DEADLINE));
    else
        json_object_update_new(details, json_pack("{sn ss ss}", "exit_code", "reason", "error",
                                                  "error", error_kind_name(why)));
    emit(record, sandbox, details);
}

void command_record_clear(struct command_record *record)
{
    buffer_clear(&record->text);
    free(record->user);
    *record = (struct command_record){0};
}
