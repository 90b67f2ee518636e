/* Warm containers with the same settings: refills them, and replaces them if the image changes. */
#pragma once

#include "daemon/container/warm/warm_set.h"

enum warm_state {
    WARM_FILLING, /* it makes whatever containers are missing */
    WARM_DELAYED, /* one was just leased */
    WARM_FAILED,  /* it waits to try again */
};

/* Part of the warm pool, which only reads it. */
struct warm_group {
    struct container_registry *registry;
    struct warm_set *leaving;
    const struct settings *settings;
    char *key;
    uint64_t wanted;
    struct warm_set containers;

    const struct image *image; /* NULL until it is found */
    struct job *lookup;
    bool lookup_due;
    bool lookup_asked; /* `asked`, when the look-up began */
    bool asked;        /* by a call, since the image was last looked up */

    enum warm_state state;
    struct timer *pause;
    double retry_interval;
    unsigned retries; /* made at once, since the count was last set */
    struct error *last_error;
};

/*
 * It starts out wanting none. The containers that it discards go to `leaving`, whose `changed` also
 * asks for warm_group_advance().
 */
void warm_group_init(struct warm_group *group, struct container_registry *registry,
                     const struct settings *settings, struct warm_set *leaving);

/* Forgets the containers that it has. */
void warm_group_clear(struct warm_group *group);

/* Discards any surplus at once. `asked` says that a call wants it, so `pull: always` applies. */
void warm_group_resize(struct warm_group *group, uint64_t count, bool asked);

/* Looks the image up again, and tries again where it had failed. */
void warm_group_refresh(struct warm_group *group);

void warm_group_advance(struct warm_group *group);

/* Hands the caller a ready container for that image and settings_start_key(), or NULL. */
struct container *warm_group_lease(struct warm_group *group, const struct image *image,
                                   const char *key);

/* True if both ask for the same container, from the same source. */
bool warm_settings_same(const struct settings *a, const struct settings *b);
bool warm_settings_same_source(const struct settings *a, const struct settings *b);

/* 0 while it is not known whether their image is current. */
size_t warm_group_ready_count(const struct warm_group *group);
