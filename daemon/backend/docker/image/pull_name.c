#include "daemon/backend/docker/image/pull_name.h"

#include "daemon/settings/image_name.h"
#include "daemon/settings/settings.h"

bool pull_name_is_pullable(const char *name)
{
    AUTO_FREE char *repository = image_name_repository(name);

    /* A wildcard matches all but the daemon's own. */
    return !image_name_may_be_id(name) && !image_name_same(repository, SETTINGS_DEFAULT_IMAGE) &&
           image_name_matches("*", repository);
}
