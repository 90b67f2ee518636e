#include "daemon/backend/docker/pull_name.h"

#include <string.h>

#include "daemon/config/image_name.h"
#include "daemon/config/settings.h"

static size_t repository_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    const char *last = slash ? slash : name;

    return (size_t)(last - name) + strcspn(last, ":@");
}

char *pull_name_registry(const char *name)
{
    size_t length = strcspn(name, "/");
    bool is_host = strcspn(name, ".:") < length || !strncmp(name, "localhost/", length + 1);

    return name[length] && is_host ? xstrndup(name, length) : xstrdup(PULL_NAME_HUB);
}

char *pull_name_repository(const char *name)
{
    return xstrndup(name, repository_length(name));
}

char *pull_name_version(const char *name)
{
    const char *rest = name + repository_length(name);
    const char *digest = strchr(rest, '@');

    return xstrdup(digest ? digest + 1 : *rest ? rest + 1 : "latest");
}

bool pull_name_is_pullable(const char *name)
{
    AUTO_FREE char *repository = pull_name_repository(name);

    /* A wildcard matches all but the daemon's own. */
    return !image_name_may_be_id(name) && !image_name_same(repository, SETTINGS_DEFAULT_IMAGE) &&
           image_name_matches("*", repository);
}
