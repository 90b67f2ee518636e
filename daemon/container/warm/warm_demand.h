/*
 * Warm containers that follow demand. Each create that found none adds one of its kind, and those
 * that then sit unused for a whole period go again. Callers share the bound equally, and so do each
 * caller's kinds. It makes containers only of images that a create has just used, so it never looks
 * one up, pulls or builds.
 */
#pragma once

#include "daemon/container/warm/warm_set.h"
#include "daemon/policy/caller.h"

#define WARM_DEMAND_PERIOD 300.0
/* How many of one caller's kinds may have containers. Others wait for one of those to lapse. */
#define WARM_DEMAND_KINDS 8

struct warm_demand;

/* Its discards go to `leaving`, whose `changed` also asks for warm_demand_advance(). */
struct warm_demand *warm_demand_new(struct container_registry *registry,
                                    const struct config *config, struct warm_set *leaving);

/* Forgets the containers. */
void warm_demand_free(struct warm_demand *demand);

/* A create has succeeded, with a warm container or without. */
void warm_demand_note(struct warm_demand *demand, const struct caller *caller,
                      const struct image *image, const struct settings *settings, bool was_warm);

/* Ends the demand for the image of that name, or for NULL, for any. */
void warm_demand_drop_image(struct warm_demand *demand, const char *image);
void warm_demand_drop_kind(struct warm_demand *demand, const struct caller *caller,
                           const struct settings *settings);

/* While calls wait for containers to be made or removed, refills hold back for a time. */
void warm_demand_yield(struct warm_demand *demand, bool busy);

/* Keeps at most `room` containers, and at most `max_warm`. */
void warm_demand_advance(struct warm_demand *demand, uint64_t room);

/* Hands the caller a ready container for that image and settings_start_key(), or NULL. */
struct container *warm_demand_lease(struct warm_demand *demand, const struct image *image,
                                    const char *key);

size_t warm_demand_ready_count(const struct warm_demand *demand);
