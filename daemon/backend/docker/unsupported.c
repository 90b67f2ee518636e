#include "daemon/backend/docker/unsupported.h"

struct error *unsupported_check(const struct settings *settings)
{
    if (json_array_size(settings->allow_hosts) == 0)
        return NULL;
    return error_param(ERROR_UNSUPPORTED, "allow_hosts",
                       "this version of sandboxd cannot let a sandbox reach hosts: leave "
                       "`allow_hosts` as the standard profile has it");
}
