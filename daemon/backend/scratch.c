#include "daemon/backend/scratch.h"

#include <string.h>

const struct scratch_folder scratch_folders[] = {
    {"/tmp", .shared = true, .always = true},
    {"/var/tmp", .shared = true, .noexec = true},
    {"/run", .noexec = true},
};

bool scratch_in_memory(const struct settings *settings)
{
    return strcmp(settings->scratch, "memory") == 0;
}

uint64_t scratch_memory_budget(const struct settings *settings)
{
    return settings->memory / 4 * 3;
}

char *scratch_expand_workdir(const char *workdir, const char *home)
{
    return *workdir == '~' ? xasprintf("%s%s", home, workdir + 1) : xstrdup(workdir);
}
