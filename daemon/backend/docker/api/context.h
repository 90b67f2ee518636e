/* The state that all the Docker back end's operations share. docker.c creates and frees it. */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/backend/docker/api/engine.h"
#include "daemon/backend/docker/api/ownership.h"

struct docker {
    struct backend backend;
    struct event_base *base;
    struct ownership ownership;
    struct engine *engine;
    struct events *events;
    struct lookup_cache *images;
    struct kept_images *kept_images;
    struct fetches *fetches;
    struct workspaces *workspaces;
    struct fetched_images *fetched_images;
    struct eviction *eviction;
    struct guest_volume *volume;
    struct helper_containers *helpers;
    struct image_probe_cache *probed_images;
    struct bridge *bridge;
    struct private_networks *private_networks;
    struct direct_sockets *sockets;
    struct blocking_pool *host_files;
    char *persist_dir; /* or NULL */
    bool lacks_quota;  /* the engine has refused one */
    struct missing_controllers missing_controllers;
    struct backend_listener listener;
    void *context;
};

static inline struct docker *docker_of(struct backend *backend)
{
    return (struct docker *)backend;
}
