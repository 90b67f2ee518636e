#include "daemon/guest/session_state.h"

#include <string.h>

static const char *take_part(struct bytes *text)
{
    const uint8_t *end = text->size > 0 ? memchr(text->data, '\0', text->size) : NULL;

    return end ? (const char *)bytes_take(text, (size_t)(end - text->data) + 1).data : NULL;
}

bool session_state_parse(struct bytes text, struct session_state *state)
{
    /* Whatever the command itself wrote to that descriptor. */
    take_part(&text);
    state->folder = take_part(&text);
    state->declarations = take_part(&text);
    state->definitions = take_part(&text);
    return state->definitions && text.size == 0;
}
