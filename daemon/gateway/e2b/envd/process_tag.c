#include "daemon/gateway/e2b/envd/process_tag.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "protocol/guest.h"
#include "protocol/memory.h"
#include "protocol/utf8.h"

#define PREFIX "e2b:"

static json_t *cut_words(const json_t *words, size_t room)
{
    json_t *kept = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(words) && room > 0; i++) {
        const char *word = json_string_value(json_array_get(words, i));
        size_t size = MIN(strlen(word), room);

        json_array_append_new(kept,
                              json_stringn(word, utf8_valid_prefix((const uint8_t *)word, size)));
        room -= MIN(size + 1, room);
    }
    return kept;
}

static bool fits(const json_t *tag)
{
    return strlen(PREFIX) + json_dumpb(tag, NULL, 0, JSON_COMPACT) <= GUEST_MAX_TAG;
}

json_t *process_tag_make(const json_t *request)
{
    json_t *config = json_copy(json_object_get(request, "process"));
    json_auto_t *tag =
        xcheck(json_pack("{so sO* sO*}", "config", config, "pty", json_object_get(request, "pty"),
                         "tag", json_object_get(request, "tag")));

    if (!fits(tag))
        json_object_del(config, "envs");
    for (size_t room = GUEST_MAX_TAG / 2; room > 0 && !fits(tag); room /= 2)
        json_object_set_new(config, "args", cut_words(json_object_get(config, "args"), room));
    if (!fits(tag))
        json_object_clear(config);

    AUTO_FREE char *text = xcheck(json_dumps(tag, JSON_COMPACT));
    return json_sprintf(PREFIX "%s", text);
}

json_t *process_tag_read(const json_t *process)
{
    const char *text = json_string_value(json_object_get(process, "tag"));

    if (!text || strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return NULL;

    json_auto_t *tag = json_loads(text + strlen(PREFIX), 0, NULL);
    return json_is_object(json_object_get(tag, "config")) ? TAKE(tag) : NULL;
}
