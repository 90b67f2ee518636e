#include "daemon/config/locations.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

/* The XDG specification has a relative path ignored. */
static const char *folder_from(const char *variable)
{
    const char *path = getenv(variable);

    return path && *path == '/' ? path : NULL;
}

static char *below(const char *variable, const char *in_home, const char *name)
{
    const char *folder = folder_from(variable);
    const char *home = folder_from("HOME");

    if (folder)
        return xasprintf("%s/%s", folder, name);
    return home && in_home ? xasprintf("%s/%s/%s", home, in_home, name) : NULL;
}

char *locations_config_file(uid_t uid)
{
    if (uid == 0)
        return xstrdup("/etc/sandboxd/sandboxd.conf");
    return below("XDG_CONFIG_HOME", ".config", "sandboxd/sandboxd.conf");
}

char *locations_socket(uid_t uid)
{
    if (uid == 0)
        return xstrdup("/run/sandboxd/sandboxd.sock");
    return below("XDG_RUNTIME_DIR", NULL, "sandboxd.sock");
}

char *locations_state_dir(uid_t uid)
{
    const char *from_systemd = folder_from("STATE_DIRECTORY");

    /* systemd puts a colon between a unit's folders. */
    if (from_systemd)
        return xstrndup(from_systemd, strcspn(from_systemd, ":"));
    if (uid == 0)
        return xstrdup("/var/lib/sandboxd");
    return below("XDG_STATE_HOME", ".local/state", "sandboxd");
}
