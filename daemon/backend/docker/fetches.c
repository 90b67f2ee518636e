#include "daemon/backend/docker/fetches.h"

#include <stdlib.h>

struct fetches {
    struct docker *docker;
};

struct fetches *fetches_new(struct docker *docker)
{
    struct fetches *fetches = xmalloc(sizeof(*fetches));

    fetches->docker = docker;
    return fetches;
}

void fetches_free(struct fetches *fetches)
{
    free(fetches);
}
