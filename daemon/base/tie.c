#include "daemon/base/tie.h"

#include "protocol/memory.h"

void tie_to(struct tie *tie, struct ties *ties)
{
    tie_undo(tie);
    tie->ties = ties;
    LIST_INSERT_HEAD(ties, tie, link);
}

void tie_undo(struct tie *tie)
{
    if (TAKE(tie->ties))
        LIST_REMOVE(tie, link);
}

void ties_cut(struct ties *ties)
{
    struct tie *tie;

    while ((tie = LIST_FIRST(ties))) {
        tie_undo(tie);
        tie->cut(tie->context);
    }
}
