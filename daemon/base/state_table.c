#include "daemon/base/state_table.h"

#include <stdlib.h>

#include "daemon/base/log.h"

void state_table_check(const struct state_row *table, const char *kind, const char *name,
                       unsigned from, unsigned to)
{
    if (from == to)
        return;
    log_debug("%s %s: %s -> %s", kind, name, table[from].name, table[to].name);
    if (table[from].next & TO(to))
        return;
    log_error("bug: %s %s went from %s to %s", kind, name, table[from].name, table[to].name);
#ifdef __SANITIZE_ADDRESS__
    abort(); /* fails the tests; a daemon in service goes on, for the sake of its other calls */
#endif
}
