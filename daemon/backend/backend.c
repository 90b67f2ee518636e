#include "daemon/backend/backend.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "daemon/backend/docker/docker.h"
#include "daemon/backend/local/local.h"
#include "daemon/base/log.h"

void job_cancel(struct job *job)
{
    if (job)
        job->cancel(job);
}

struct error *backend_new(const struct backend_options *options, struct backend **backend)
{
    if (strcmp(options->config->backend, "local") == 0)
        return local_new(options, backend);
    return docker_new(options, backend);
}

char *backend_name_container(const char *owner)
{
    uint64_t number;

    while (getrandom(&number, sizeof(number), 0) < 0) {
        if (errno != EINTR) {
            log_error("the kernel gives no random numbers: %s", strerror(errno));
            abort();
        }
    }
    return xasprintf("sandboxd-%s-%016" PRIx64, owner, number);
}
