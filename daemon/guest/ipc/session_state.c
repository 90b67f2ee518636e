#include "daemon/guest/ipc/session_state.h"

bool session_state_parse(struct bytes text, struct session_state *state)
{
    /* Whatever the command itself wrote to that descriptor. */
    bytes_take_string(&text);
    state->folder = bytes_take_string(&text);
    state->declarations = bytes_take_string(&text);
    state->lent = bytes_take_string(&text);
    state->definitions = bytes_take_string(&text);
    return state->definitions && text.size == 0;
}
