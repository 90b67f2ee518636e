#include "daemon/sandbox/lease.h"

#include <stdlib.h>

void lease_clear(struct lease *lease)
{
    free(lease->task_id);
    free(lease->profile);
    settings_unref(lease->settings);
    *lease = (struct lease){0};
}
