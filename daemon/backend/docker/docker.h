/*
 * The back end for Docker, and for engines that speak its API.
 *
 * Each operation is a chain of steps, and each step is itself a job. An operation holds its one
 * current step, and cancels it when it is freed, so it forgets a step that has called back.
 */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/backend/docker/api/ownership.h"
#include "daemon/backend/docker/spec/enforcement.h"

/* What the operations in this folder share. */
struct docker {
    struct backend backend;
    struct event_base *base;
    struct ownership ownership;
    struct engine *engine;
    struct events *events;
    struct image_cache *images;
    struct fetches *fetches;
    struct guest_volume *volume;
    struct janitor *janitor;
    struct surveys *surveys;
    struct bridge *bridge;
    char *persist_dir; /* or NULL */
    bool lacks_quota;  /* the engine has refused one */
    struct undelegated undelegated;
    struct backend_listener listener;
    void *context;
};

extern const struct backend_type docker_backend;

static inline struct docker *docker_of(struct backend *backend)
{
    return (struct docker *)backend;
}
