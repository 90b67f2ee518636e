#include "daemon/guest/worker/changes/losses.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/memory.h"
#include "protocol/message.h"

#define LONGEST_SHOWN_PATH 512

static const char *const sentences[LOSS_COUNT] = {
    [LOSS_UNREADABLE] = "what the sandbox has no right to read was not copied",
    [LOSS_SPECIAL] = "sockets and devices were not copied",
    [LOSS_ATTRIBUTES] = "extended attributes and access control lists were not copied",
    [LOSS_HARD_LINK] = "some hard links became separate files",
    [LOSS_LINKED_PATH] = "`paths` names a symbolic link, which was copied without what it leads to",
    [LOSS_MISSING_PATH] = "`paths` names something that does not exist",
    [LOSS_OWNER] = "this sandbox has no right to give some files the owner that they had",
    [LOSS_MODE] = "this sandbox has no right to give some files the mode that they had",
    [LOSS_COVERED] = "some files were not copied, as a mount or something excluded is in their way",
};

void losses_add(struct losses *losses, enum loss loss, const char *path)
{
    if (losses->counts[loss]++ == 0)
        losses->first_paths[loss] = xstrndup(*path ? path : "/", LONGEST_SHOWN_PATH);
}

void losses_put_warnings(const struct losses *losses, struct buffer *result)
{
    for (size_t i = 0; i < LOSS_COUNT; i++) {
        if (losses->counts[i] == 0)
            continue;

        AUTO_FREE char *warning = losses->counts[i] == 1
                                      ? xasprintf("%s: %s", sentences[i], losses->first_paths[i])
                                      : xasprintf("%s: %s and %" PRIu64 " more", sentences[i],
                                                  losses->first_paths[i], losses->counts[i] - 1);
        message_put_string(result, FIELD_WARNING, warning);
    }
}

void losses_clear(struct losses *losses)
{
    for (size_t i = 0; i < LOSS_COUNT; i++)
        free(losses->first_paths[i]);
}
