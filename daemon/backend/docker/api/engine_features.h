/* What an engine is and can do, read from its /version and /info. */
#pragma once

#include <stdbool.h>

#include "protocol/error.h"

enum engine_buildkit {
    ENGINE_BUILDKIT_NONE,
    ENGINE_BUILDKIT_OLD, /* it knows `RUN --mount`, but no here-documents */
    ENGINE_BUILDKIT_CURRENT,
};

/* Its strings are its own, until engine_features_clear(). */
struct engine_features {
    char *version;
    char *api_version;     /* the one that the daemon speaks to it */
    char *architecture;    /* as images spell it; empty if it is not known */
    char *default_runtime; /* empty if it is not known */
    json_t *runtimes;      /* by name, as /info has them; may be NULL */
    double cpus;           /* 0 if it is not known */
    enum engine_buildkit buildkit;
    bool lacks_cpu_limit;
    bool lacks_memory_limit;
    bool lacks_swap_limit;
    bool lacks_pids_limit;
    bool lacks_seccomp;
    bool lacks_freezer;
    bool drops_untagged_images; /* see image/kept_images.h */
    bool lacks_read_only_paths;
    bool lacks_isolation;   /* of containers on one bridge */
    bool lacks_inode_limit; /* on a tmpfs */
    bool lacks_runtime_choice;
    bool lacks_groups; /* it cannot keep the host off a bridge */
    bool lacks_device_requests;
    bool allows_user_namespaces; /* its own seccomp profile does */
    bool ends_input_with_attach; /* so a guest cannot be attached to twice */
    bool cannot_stop_paused;
    bool has_slow_network_hook;  /* it runs at each start, even for the network `none` */
    bool takes_labels_literally; /* in an import's LABEL, a backslash is no escape */
    bool creates_by_libpod;      /* see spec/create_request.c */
    char *peer_host; /* where a TCP engine's name led, so that an attach need not resolve it */
    int peer_port;
    const char *cannot_share_sockets; /* a constant clause that says why, or NULL */
};

/* Limits that the engine accepts for a container, and then cannot start it with. */
struct missing_controllers {
    bool cpus;
    bool memory;
    bool pids;
};

/* Chooses the API's version, too. */
struct error *engine_features_read_version(struct engine_features *features, const json_t *version)
    MUST_USE;
struct error *engine_features_read_info(struct engine_features *features, const json_t *info)
    MUST_USE;

/* `runtime` is NULL for the default one. */
bool engine_features_runs_gvisor(const struct engine_features *features, const char *runtime);

void engine_features_clear(struct engine_features *features);
