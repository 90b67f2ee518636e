#include "daemon/backend/docker/container_body.h"

#include <math.h>

#include "daemon/backend/docker/guest_archive.h"
#include "daemon/config/capability.h"

#define HOSTNAME "sandbox"

static void set(json_t *object, const char *key, json_t *value)
{
    xcheck(json_object_set_new(object, key, value) == 0 ? object : NULL);
}

/* The labels are for a volume that was pruned, which the engine makes anew. */
static json_t *guest_mount(const struct ownership *ownership, const char *volume, bool read_only)
{
    return json_pack("{s:s, s:s, s:s, s:b, s:{s:b, s:o}}", "Type", "volume", "Source", volume,
                     "Target", GUEST_ARCHIVE_FOLDER, "ReadOnly", read_only, "VolumeOptions",
                     "NoCopy", true, "Labels", ownership_labels(ownership));
}

static json_t *closed_container(const struct ownership *ownership, const char *image, json_t *mount)
{
    json_t *body = xcheck(json_object());
    json_t *host = xcheck(json_object());

    set(body, "Image", json_string(image));
    set(body, "Labels", ownership_labels(ownership));
    set(body, "Entrypoint", json_pack("[s]", GUEST_ARCHIVE_PATH));
    set(body, "Cmd", json_array());
    set(body, "HostConfig", host);
    set(host, "Mounts", json_pack("[o]", mount));
    set(host, "NetworkMode", json_string("none"));
    set(host, "CapDrop", json_pack("[s]", "ALL"));
    set(host, "SecurityOpt", json_pack("[s]", "no-new-privileges"));
    /* Any other driver would write the channel to disk. */
    set(host, "LogConfig", json_pack("{s:s}", "Type", "none"));
    return body;
}

/* Overrides all that an image, or the engine's own defaults, could put in the guest's way. */
static void set_guest_process(json_t *body, json_t *host)
{
    set(body, "User", json_string("0:0"));
    set(body, "WorkingDir", json_string("/"));
    set(body, "OpenStdin", json_true());
    set(body, "StdinOnce", json_false());
    set(body, "Tty", json_false());
    set(body, "StopSignal", json_string("SIGKILL"));
    set(body, "Healthcheck", json_pack("{s:[s]}", "Test", "NONE"));
    set(host, "Init", json_false());
}

static void set_limits(json_t *host, const struct enforcement *enforcement)
{
    if (enforcement->cpus > 0)
        set(host, "NanoCpus", json_integer(llround(fmax(enforcement->cpus * 1e9, 1))));
    if (enforcement->memory > 0) {
        set(host, "Memory", json_integer((json_int_t)enforcement->memory));
        /* Memory and swap together; it would otherwise be twice as much. */
        set(host, "MemorySwap", json_integer((json_int_t)enforcement->memory));
    }
    if (enforcement->pids > 0)
        set(host, "PidsLimit", json_integer((json_int_t)enforcement->pids));
}

json_t *container_body_for_sandbox(const struct ownership *ownership, const char *image,
                                   const char *volume, const struct settings *settings,
                                   const struct enforcement *enforcement)
{
    json_t *body = closed_container(ownership, image, guest_mount(ownership, volume, true));
    json_t *host = json_object_get(body, "HostConfig");

    set_guest_process(body, host);
    set_limits(host, enforcement);
    set(host, "CapAdd", capability_names(settings->capabilities));
    set(host, "IpcMode", json_string("private"));
    set(host, "ShmSize", json_integer((json_int_t)settings->shm_size));
    /* Without a network, the engine leaves the host's own name out of /etc/hosts. */
    set(body, "Hostname", json_string(HOSTNAME));
    set(host, "ExtraHosts", json_pack("[s]", HOSTNAME ":127.0.1.1"));
    return body;
}

json_t *container_body_for_upload(const struct ownership *ownership, const char *image,
                                  const char *volume)
{
    return closed_container(ownership, image, guest_mount(ownership, volume, false));
}
