/* What a copy lacks although its source has it, gathered into one warning for each cause. */
#pragma once

#include "protocol/buffer.h"

enum loss {
    LOSS_UNREADABLE,
    LOSS_SPECIAL,
    LOSS_ATTRIBUTES,
    LOSS_HARD_LINK,
    LOSS_LINKED_PATH,
    LOSS_MISSING_PATH,
    LOSS_OWNER,
    LOSS_MODE,
    LOSS_COVERED,
    LOSS_COUNT
};

/* It starts as zeros. */
struct losses {
    uint64_t counts[LOSS_COUNT];
    char *first_paths[LOSS_COUNT];
};

void losses_add(struct losses *losses, enum loss loss, const char *path);
void losses_put_warnings(const struct losses *losses, struct buffer *result);
void losses_clear(struct losses *losses);
