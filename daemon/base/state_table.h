/* An object's states, and the changes between them that are allowed. Indexed by its enum. */
#pragma once

#define TO(state) (1U << (state))

struct state_row {
    const char *name;
    unsigned next; /* TO() each state that may follow */
};

/* For the object's one setter: logs the change, and checks it. Staying is always allowed. */
void state_table_check(const struct state_row *table, const char *kind, const char *name,
                       unsigned from, unsigned to);
