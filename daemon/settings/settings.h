/*
 * A sandbox's settings. One table serves `create`, profiles, policy, `inspect` and the records.
 *
 * A "layer" is a JSON object that holds some settings, checked and in canonical form: what one call
 * or one section of the configuration names. Settings are all of them, made by stacking layers.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "protocol/error.h"

#define SETTINGS_DEFAULT_IMAGE "sandboxd/base"
#define SETTINGS_DEFAULT_WORKDIR "/workspace"

/* Immutable, and counted by reference. Every pointer in it lives as long as it does. */
struct settings {
    uint64_t capabilities; /* `cap_add` less `cap_drop`: bit n is capability n */

    /* make generate: fields */
    const char *image; /* NULL when `dockerfile_dir` stands alone */
    const char *pull;
    const char *dockerfile_dir; /* or NULL */
    bool run_entrypoint;
    const char *workdir; /* absolute, or starts with `~`; NULL is the image's */
    const char *user;    /* NULL is the image's */
    bool read_only;
    const char *scratch;
    const json_t *tmpfs; /* strings: see settings_tmpfs() */
    uint64_t shm_size;
    const json_t *security_opt; /* strings */
    const char *runtime;        /* or NULL */
    double cpus;
    uint64_t memory;
    uint64_t pids;
    uint64_t disk;
    const char *network;
    const json_t *allow_hosts; /* strings */
    const json_t *ports;       /* strings: see settings_port() */
    const json_t *mounts;      /* see settings_mount() */
    bool persistent;
    const json_t *env;            /* names to strings; to null where the value is not known */
    const json_t *forward_env;    /* strings */
    const json_t *allow_commands; /* strings; NULL allows any */
    double exec_timeout;
    double idle_timeout;
    double max_lifetime;
    const json_t *labels; /* names to strings */
    const char *on_idle;
    double ttl;
    const char *on_ttl;
    const char *group;             /* or NULL */
    const char *hostname;          /* or NULL */
    const json_t *aliases;         /* strings */
    const json_t *extra_hosts;     /* strings */
    const json_t *entrypoint;      /* strings; NULL or empty is the image's */
    const json_t *entrypoint_args; /* strings, or NULL; empty is the image's too */
    const char *platform;          /* linux/ARCHITECTURE[/VARIANT]; NULL is the host's */
    const char *gpus;              /* see hardware.h; or NULL */
    bool no_new_privileges;
    const json_t *routes; /* strings */
    /* end of fields */
};

/* Settings with a name, from the configuration. */
struct profile {
    char *name;
    const struct settings *settings;
    uint64_t warm;
    bool follows_demand; /* neither it nor a profile that it inherits from sets `warm` */
};

#define AUTO_SETTINGS __attribute__((cleanup(settings_unref_at)))

const struct settings *settings_ref(const struct settings *settings);
void settings_unref(const struct settings *settings); /* accepts NULL */
void settings_unref_at(const struct settings **settings);

/* New settings: the built-in defaults. */
const struct settings *settings_new_standard(void);

const char *settings_name_at(size_t index); /* NULL past the last */

/* One setting in canonical form, borrowed. That of `env` holds its values. */
const json_t *settings_value(const struct settings *settings, const char *name);

/* Checks the settings among a call's `params`, passing over other names, and makes a new layer. */
struct error *settings_layer_from_params(const json_t *params, json_t **result) MUST_USE;

/*
 * New settings: `layer` over `base`. It fails where the two make no sense together. A `shm_size`
 * that the layer does not name shrinks to a quarter of a lowered `memory`, and to fit beside
 * `tmpfs`.
 */
struct error *settings_apply(const struct settings *base, const json_t *layer,
                             const struct settings **result) MUST_USE;

/*
 * The name of a setting that `layer` would change, or NULL if it agrees with `settings`. A variable
 * whose value is not known agrees with any value.
 */
const char *settings_conflict(const struct settings *settings, const json_t *layer);

/*
 * A string, which the caller frees, that is equal for two settings if a container started with one
 * can serve the other, given the same image. It leaves out how the image is named and got.
 */
char *settings_start_key(const struct settings *settings);

/* A new object with every setting. `env` maps names to null: its values never leave this way. */
json_t *settings_to_json(const struct settings *settings);

/* The reverse, for a stored record. A setting that is absent takes the built-in default. */
struct error *settings_from_json(const json_t *object, const struct settings **result) MUST_USE;

/* The items of the lists, taken apart. Strings are borrowed from the settings. Order means nothing.
 */

struct mount {
    const char *source; /* an absolute host path, or else a volume's name */
    const char *target;
    bool read_only;
    char relabel;      /* 'z', 'Z' or 0 */
    bool is_temporary; /* a volume that ends with the last sandbox that mounts it */
};

struct port {
    uint16_t port;
    uint16_t host_port; /* 0 is any */
    bool udp;
};

struct tmpfs {
    const char *target;
    uint64_t size; /* 0 where none was given */
    bool noexec;
};

struct mount settings_mount(const struct settings *settings, size_t index);
struct port settings_port(const struct settings *settings, size_t index);
struct tmpfs settings_tmpfs(const struct settings *settings, size_t index);
