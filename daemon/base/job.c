#include "daemon/base/job.h"

#include <stdlib.h>

void job_cancel(struct job *job)
{
    if (job)
        job->cancel(job);
}

static void chain_cancel(struct job *job)
{
    job_cancel(((struct chain *)job)->step);
    chain_free(job);
}

void *chain_new(size_t size, void (*clear)(void *chain), job_done_fn *done, void *context)
{
    struct chain *chain = xcalloc(1, size);

    *chain = (struct chain){{chain_cancel}, .done = done, .context = context, .clear = clear};
    return chain;
}

char *chain_own(void *owner, char *text)
{
    struct chain *chain = owner;

    chain->strings = xreallocarray(chain->strings, chain->string_count + 1, sizeof(text));
    return chain->strings[chain->string_count++] = text;
}

void chain_free(void *owner)
{
    struct chain *chain = owner;

    if (chain->clear)
        chain->clear(chain);
    for (size_t i = 0; i < chain->string_count; i++)
        free(chain->strings[i]);
    free(chain->strings);
    free(chain);
}

void chain_finish(void *context, const struct error *error)
{
    struct chain *chain = context;

    chain->done(chain->context, error);
    chain_free(chain);
}
