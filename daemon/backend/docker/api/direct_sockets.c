#include "daemon/backend/docker/api/direct_sockets.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "protocol/text.h"

#define MOUNT "/mount"
#define SOCKET MOUNT "/" FRAME_SOCKET_NAME
#define SECRET "/secret"

struct direct_sockets {
    char *folder;
    bool disabled;
    json_t *kinds;    /* by container, for those that this daemon made */
    json_t *failures; /* by kind: a clause */
};

static char *path_of(const struct direct_sockets *sockets, const char *name, const char *rest)
{
    return xasprintf("%s/%s%s", sockets->folder, name, rest);
}

static void remove_part(const struct direct_sockets *sockets, const char *name, const char *rest)
{
    AUTO_FREE char *path = path_of(sockets, name, rest);

    remove(path);
}

static const char *kind_of(const struct direct_sockets *sockets, const char *name)
{
    return json_string_value(json_object_get(sockets->kinds, name));
}

void direct_sockets_note_failure(struct direct_sockets *sockets, const char *name, const char *why)
{
    const char *kind = kind_of(sockets, name);

    if (!kind || json_object_get(sockets->failures, kind))
        return;
    log_debug("containers like %s use attach: %s", name, why);
    json_object_set_new(sockets->failures, kind, text_to_json(why));
}

const char *direct_sockets_failure(const struct direct_sockets *sockets, const char *name)
{
    const char *kind = kind_of(sockets, name);
    const char *why = kind ? json_string_value(json_object_get(sockets->failures, kind)) : NULL;

    return why ? why : "its container was started without a socket";
}

void direct_sockets_forget_failures(struct direct_sockets *sockets)
{
    json_object_clear(sockets->failures);
}

char *direct_sockets_prepare(struct direct_sockets *sockets, const char *name,
                             const struct settings *settings, const struct engine_features *engine)
{
    json_auto_t *kind = json_pack("[s? O]", settings->runtime, settings->security_opt);
    AUTO_FREE char *key = xcheck(json_dumps(kind, JSON_COMPACT));
    AUTO_FREE char *own = path_of(sockets, name, "");
    AUTO_FREE char *mount = path_of(sockets, name, MOUNT);

    json_object_set_new(sockets->kinds, name, json_string(key));
    if (sockets->disabled)
        direct_sockets_note_failure(sockets, name, "the configuration has `channel = attach`");
    if (engine->cannot_share_sockets)
        direct_sockets_note_failure(sockets, name, engine->cannot_share_sockets);
    if (json_object_get(sockets->failures, key))
        return NULL;

    /* The guest may be any user. The host's other users cannot get past the folders above. */
    mkdir(sockets->folder, 0700);
    if (mkdir(own, 0700) == 0 && mkdir(mount, 0700) == 0 && chmod(mount, 0711) == 0)
        return TAKE(mount);
    log_warning("container %s uses attach: cannot make %s: %s", name, mount, strerror(errno));
    return NULL;
}

int direct_sockets_listen(struct direct_sockets *sockets, const char *name)
{
    AUTO_FREE char *mount = path_of(sockets, name, MOUNT);
    AUTO_CLOSE int folder = open(mount, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = {AF_UNIX};

    if (folder < 0)
        return -1;

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    /* The real path may not fit in an address. */
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" FRAME_SOCKET_NAME,
             folder);
    unlinkat(folder, FRAME_SOCKET_NAME, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        fchmodat(folder, FRAME_SOCKET_NAME, 0666, 0) == 0 && listen(fd, SOMAXCONN) == 0)
        return TAKE_FD(fd);
    log_warning("cannot listen in %s: %s", mount, strerror(errno));
    return -1;
}

void direct_sockets_unlink(struct direct_sockets *sockets, const char *name)
{
    remove_part(sockets, name, SOCKET);
}

/* Secrets. They end with the container's processes, so none needs to survive a power cut. */

bool direct_sockets_has_secret(const struct direct_sockets *sockets, const char *name)
{
    AUTO_FREE char *path = path_of(sockets, name, SECRET);
    struct stat status;

    return stat(path, &status) == 0 && status.st_size == FRAME_SECRET_SIZE;
}

void direct_sockets_forget_secret(struct direct_sockets *sockets, const char *name)
{
    remove_part(sockets, name, SECRET);
}

bool direct_sockets_admit(struct direct_sockets *sockets, const char *name,
                          const uint8_t secret[static FRAME_SECRET_SIZE])
{
    AUTO_FREE char *path = path_of(sockets, name, SECRET);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    uint8_t known[FRAME_SECRET_SIZE];
    ssize_t size = read(fd, known, sizeof(known));
    uint8_t difference = 0;

    if (size == 0)
        return write(fd, secret, FRAME_SECRET_SIZE) == FRAME_SECRET_SIZE;
    for (ssize_t i = 0; i < size; i++)
        difference |= known[i] ^ secret[i];
    return size == FRAME_SECRET_SIZE && difference == 0;
}

void direct_sockets_remove(struct direct_sockets *sockets, const char *name)
{
    static const char *const parts[] = {SOCKET, MOUNT, SECRET, ""};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        remove_part(sockets, name, parts[i]);
    json_object_del(sockets->kinds, name);
}

void direct_sockets_remove_stale(struct direct_sockets *sockets, const json_t *names)
{
    json_auto_t *listed = xcheck(json_object());
    DIR *folder = opendir(sockets->folder);
    const struct dirent *entry;

    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_new(listed, json_string_value(json_array_get(names, i)), json_null());
    while (folder && (entry = readdir(folder)))
        if (*entry->d_name != '.' && !json_object_get(listed, entry->d_name) &&
            !kind_of(sockets, entry->d_name))
            direct_sockets_remove(sockets, entry->d_name);
    if (folder)
        closedir(folder);
}

struct direct_sockets *direct_sockets_new(const struct config *config)
{
    struct direct_sockets *sockets = xmalloc(sizeof(*sockets));
    AUTO_FREE char *state_dir = realpath(config->state_dir, NULL);

    *sockets = (struct direct_sockets){
        .folder = xasprintf("%s/channels", state_dir ? state_dir : config->state_dir),
        .disabled = strcmp(config->channel, "attach") == 0,
        .kinds = xcheck(json_object()),
        .failures = xcheck(json_object()),
    };
    return sockets;
}

void direct_sockets_free(struct direct_sockets *sockets)
{
    json_decref(sockets->kinds);
    json_decref(sockets->failures);
    free(sockets->folder);
    free(sockets);
}
