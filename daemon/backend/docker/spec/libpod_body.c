#include "daemon/backend/docker/spec/libpod_body.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/backend/docker/api/reply.h"

#define CPU_PERIOD 100000 /* microseconds */
#define NANO_CPUS_PER_CPU 1000000000
#define NO_LIMIT (-1)

static void set(json_t *object, const char *key, json_t *value)
{
    xcheck(json_object_set_new(object, key, value) == 0 ? object : NULL);
}

static void append(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        set(object, key, json_array());
    xcheck(json_array_append_new(json_object_get(object, key), item) == 0 ? object : NULL);
}

static void copy(json_t *body, const char *key, const json_t *docker, const char *docker_key)
{
    const json_t *value = json_object_get(docker, docker_key);

    if (value)
        set(body, key, json_deep_copy(value));
}

static bool has_text(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(json_string_value(json_array_get(list, i)), text) == 0)
            return true;
    return false;
}

/* Overrides what Podman, or its containers.conf, would add to a container. */
static json_t *bare_body(void)
{
    return xcheck(json_pack(
        "{s:b, s:b, s:b, s:b, s:b, s:b, s:b, s:s, s:s, s:s, s:s, s:{s:s}}", "privileged", false,
        "env_host", false, "httpproxy", false, "manage_password", false, "read_write_tmpfs", false,
        "init", false, "terminal", false, "systemd", "false", "sdnotifyMode", "ignore",
        "image_volume_mode", "ignore", "base_hosts_file", "none", "pidns", "nsmode", "private"));
}

static void set_process(json_t *body, const json_t *docker, const json_t *host)
{
    copy(body, "image", docker, "Image");
    copy(body, "labels", docker, "Labels");
    copy(body, "entrypoint", docker, "Entrypoint");
    copy(body, "user", docker, "User");
    copy(body, "work_dir", docker, "WorkingDir");
    copy(body, "stdin", docker, "OpenStdin");
    copy(body, "healthconfig", docker, "Healthcheck");
    copy(body, "cap_add", host, "CapAdd");
    copy(body, "cap_drop", host, "CapDrop");
    set(body, "stop_signal", json_integer(SIGKILL));
    set(body, "ipcns", json_pack("{s:s}", "nsmode", "private"));
    set(body, "log_configuration", json_pack("{s:s}", "driver", "none"));
}

/* Left without a limit on processes, Podman would set one. */
static void set_limits(json_t *body, const json_t *host)
{
    json_int_t cpus = json_integer_value(json_object_get(host, "NanoCpus"));
    json_int_t memory = json_integer_value(json_object_get(host, "Memory"));
    json_int_t pids = json_integer_value(json_object_get(host, "PidsLimit"));
    json_t *limits = xcheck(json_pack("{s:{s:I}}", "pids", "limit", pids ? pids : NO_LIMIT));

    if (cpus)
        set(limits, "cpu",
            json_pack("{s:i, s:I}", "period", CPU_PERIOD, "quota",
                      cpus / (NANO_CPUS_PER_CPU / CPU_PERIOD)));
    if (memory)
        set(limits, "memory",
            json_pack("{s:I, s:O}", "limit", memory, "swap", json_object_get(host, "MemorySwap")));
    set(body, "resource_limits", limits);
    copy(body, "storage_opts", host, "StorageOpt");
}

static void set_security_option(json_t *body, const char *option)
{
    size_t length = strcspn(option, "=:");
    AUTO_FREE char *key = xstrndup(option, length);
    const char *value = option + length + (option[length] != '\0');

    if (strcmp(key, "no-new-privileges") == 0)
        set(body, "no_new_privileges", json_boolean(!*value || !strchr("fF0", *value)));
    else if (strcmp(key, "apparmor") == 0)
        set(body, "apparmor_profile", json_string(value));
    else if (strcmp(key, "label") == 0)
        append(body, "selinux_opts", json_string(value));
    else if (strcmp(key, "seccomp") == 0 && strcmp(value, "builtin") != 0)
        set(body, "seccomp_profile_path", json_string(value));
}

static void set_security(json_t *body, const json_t *host)
{
    const json_t *options = json_object_get(host, "SecurityOpt");

    for (size_t i = 0; i < json_array_size(options); i++)
        set_security_option(body, json_string_value(json_array_get(options, i)));
    /* `ALL` would also let the sandbox write its own cgroup's limits. */
    if (json_object_get(host, "MaskedPaths"))
        set(body, "unmask",
            json_pack("[s, s, s, s]", "/proc/*", "/sys/*", "/sys/*/*", "/sys/*/*/*"));
    copy(body, "read_only_filesystem", host, "ReadonlyRootfs");
}

static void set_ports(json_t *body, const json_t *bindings)
{
    const char *key;
    json_t *list;

    json_object_foreach((json_t *)bindings, key, list) {
        const json_t *binding = json_array_get(list, 0);
        json_int_t host_port = strtol(reply_string(binding, "HostPort"), NULL, 10);

        append(body, "portmappings",
               json_pack("{s:I, s:s, s:s, s:I}", "container_port",
                         (json_int_t)strtol(key, NULL, 10), "protocol", strchr(key, '/') + 1,
                         "host_ip", reply_string(binding, "HostIp"), "host_port", host_port));
    }
}

static void set_network(json_t *body, const json_t *docker, const json_t *host)
{
    const char *mode = reply_string(host, "NetworkMode");
    bool is_hosts = strcmp(mode, "host") == 0;
    bool joins = !is_hosts && strcmp(mode, "none") != 0;

    copy(body, "hostname", docker, "Hostname");
    copy(body, "hostadd", host, "ExtraHosts");
    set(body, "netns", json_pack("{s:s}", "nsmode", joins ? "bridge" : mode));
    if (joins) {
        set(body, "Networks", json_pack("{s:{}}", mode));
        set_ports(body, json_object_get(host, "PortBindings"));
    }
    /* As in Docker, a server needs no capability to listen on port 80. */
    if (!is_hosts)
        set(body, "sysctl", json_pack("{s:s}", "net.ipv4.ip_unprivileged_port_start", "0"));
}

static json_t *split_options(const char *text)
{
    json_t *options = xcheck(json_array());

    while (*text) {
        size_t length = strcspn(text, ",");

        json_array_append_new(options, json_stringn(text, length));
        text += length + (text[length] != '\0');
    }
    return options;
}

/* Takes `options`. An empty `source` is a volume that ends with the container. */
static void add_mount(json_t *body, const char *source, const char *target, json_t *options)
{
    if (*source == '/')
        append(body, "mounts",
               json_pack("{s:s, s:s, s:s, s:o}", "type", "bind", "source", source, "destination",
                         target, "options", options));
    else
        append(body, "volumes",
               json_pack("{s:s, s:s, s:o}", "Name", source, "Dest", target, "Options", options));
}

/* Podman takes no list of read-only paths, but can fill a volume that it mounts read-only. */
static void add_listed_mount(json_t *body, const json_t *mount, const json_t *read_only_paths)
{
    const char *target = reply_string(mount, "Target");
    const json_t *volume = json_object_get(mount, "VolumeOptions");
    json_t *driver_options = json_object_get(json_object_get(volume, "DriverConfig"), "Options");
    bool read_only =
        json_is_true(json_object_get(mount, "ReadOnly")) || has_text(read_only_paths, target);
    json_t *options = xcheck(json_pack("[s]", read_only ? "ro" : "rw"));
    const char *key;
    json_t *value;

    if (json_is_true(json_object_get(volume, "NoCopy")))
        json_array_append_new(options, json_string("nocopy"));
    json_object_foreach(driver_options, key, value)
        json_array_append_new(options,
                              json_sprintf("volume-opt=%s=%s", key, json_string_value(value)));
    add_mount(body, reply_string(mount, "Source"), target, options);
}

/* SOURCE:TARGET:OPTIONS */
static void add_bind(json_t *body, const char *bind)
{
    const char *first = strchr(bind, ':');
    const char *last = strrchr(bind, ':');
    AUTO_FREE char *source = xstrndup(bind, (size_t)(first - bind));
    AUTO_FREE char *target = xstrndup(first + 1, (size_t)(last - first - 1));

    add_mount(body, source, target, split_options(last + 1));
}

/*
 * Podman refuses an owner and a count of inodes. `U` gives the tmpfs to the guest's user: that is
 * the sandbox's own, or else root, and then the guest hands the folders over.
 */
static void add_tmpfs(json_t *body, const char *target, const char *text)
{
    json_auto_t *given = split_options(text);
    json_t *options = xcheck(json_pack("[s, s]", "U", "notmpcopyup"));

    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *option = json_string_value(json_array_get(given, i));

        if (!strstr(option, "uid=") && !strstr(option, "gid=") && !strstr(option, "nr_inodes="))
            json_array_append(options, json_array_get(given, i));
    }
    append(body, "mounts",
           json_pack("{s:s, s:s, s:s, s:o}", "type", "tmpfs", "source", "tmpfs", "destination",
                     target, "options", options));
}

static void set_mounts(json_t *body, const json_t *host)
{
    const json_t *mounts = json_object_get(host, "Mounts");
    const json_t *binds = json_object_get(host, "Binds");
    const char *target;
    json_t *options;

    for (size_t i = 0; i < json_array_size(mounts); i++)
        add_listed_mount(body, json_array_get(mounts, i), json_object_get(host, "ReadonlyPaths"));
    for (size_t i = 0; i < json_array_size(binds); i++)
        add_bind(body, json_string_value(json_array_get(binds, i)));
    json_object_foreach(json_object_get(host, "Tmpfs"), target, options)
        add_tmpfs(body, target, json_string_value(options));
}

json_t *libpod_body_from(const json_t *docker_body)
{
    const json_t *host = json_object_get(docker_body, "HostConfig");
    json_t *body = bare_body();

    set_process(body, docker_body, host);
    set_limits(body, host);
    set_security(body, host);
    set_network(body, docker_body, host);
    set_mounts(body, host);
    return body;
}
