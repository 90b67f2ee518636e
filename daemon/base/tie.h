/* Lets things end with another, which need not know what they are. */
#pragma once

#include <sys/queue.h>

struct tie {
    void (*cut)(void *context); /* runs once it is untied, and may free the tie */
    void *context;
    struct ties *ties; /* NULL while it is not tied */
    LIST_ENTRY(tie) link;
};

/* Newest first. Zeros are an empty list. */
LIST_HEAD(ties, tie);

/* One that is tied already moves. */
void tie_to(struct tie *tie, struct ties *ties);
void tie_undo(struct tie *tie); /* it need not be tied */

void ties_cut(struct ties *ties);
