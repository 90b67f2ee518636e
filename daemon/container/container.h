/*
 * One container and the channel to its guest, from creation to removal. It knows nothing of tasks.
 *
 * Its one owner is told of each change of state, and must act on it later, from the loop. To be rid
 * of a container, call container_remove(), and free it once it is CONTAINER_GONE.
 */
#pragma once

#include "daemon/container/channel.h"
#include "daemon/container/container_registry.h"
#include "daemon/state/container_info.h"

struct container;

enum container_state {
    CONTAINER_CREATING,
    CONTAINER_STARTING,
    CONTAINER_ATTACHING, /* to a guest that should be running already */
    CONTAINER_DETACHED,  /* the engine could not say; it will be asked again. Has an error */
    CONTAINER_PAUSED,    /* found so, as an earlier commit leaves it; it is given time to resume */
    CONTAINER_GREETING,
    CONTAINER_PREPARING, /* the guest makes the workdir, and takes the login variables */
    CONTAINER_READY,
    CONTAINER_FREEZING, /* these five are for container_park() */
    CONTAINER_FROZEN,   /* it keeps its channel, if it had one */
    CONTAINER_THAWING,
    CONTAINER_STOPPING,
    CONTAINER_STOPPED,
    CONTAINER_LOST, /* has an error, which changes if the container is then removed */
    CONTAINER_REMOVING,
    CONTAINER_STUCK, /* the removal failed; it will be tried again. Has an error */
    CONTAINER_GONE,
};

/* What has been seen of it since it was last ready. */
struct container_sighting {
    char *address;  /* NULL if it has no network */
    double lost_at; /* 0 until it is lost */
    bool has_exited;
    int exit_code;
};

/* It chooses the name itself. */
struct container *container_create(struct container_registry *registry,
                                   const struct container_spec *spec);

/* One that an earlier daemon left, or was about to leave, with that `parking`. Takes what `info`
 * holds. */
struct container *container_adopt(struct container_registry *registry, struct container_info *info,
                                  enum parking parking);

/* Forgets the container, and leaves it as it is. Accepts NULL. */
void container_free(struct container *container);

void container_set_owner(struct container *container, void (*changed)(void *context),
                         void *context);

enum container_state container_state(const struct container *container);
const struct container_info *container_info(const struct container *container);
const struct container_sighting *container_sighting(const struct container *container);
const struct error *container_error(const struct container *container);

/* Sentences from the guest's set-up. */
const json_t *container_guest_warnings(const struct container *container);

/* Of its latest link: "direct" or "attach", and for that one the reason. Both may be NULL. */
const char *container_channel_kind(const struct container *container);
const char *container_why_attach(const struct container *container);

/* While it is ready. From a pause to its end, NULL if the link has dropped. */
struct channel *container_channel(const struct container *container);

/* Starts a lost container again, or asks at once after a detached one. */
void container_recover(struct container *container);

/*
 * Makes for CONTAINER_FROZEN, CONTAINER_STOPPED or CONTAINER_READY, and back to it after a dropped
 * link. It must not be lost.
 */
void container_park(struct container *container, enum parking parking);

/*
 * What it makes for. That becomes PARKING_NONE if it is lost, or if parking it fails, and
 * PARKING_STOPPED again if it cannot be started.
 */
enum parking container_parking(const struct container *container);

/* Why it could not be parked, since the last container_park(); else NULL. */
const struct error *container_refusal(const struct container *container);

void container_remove(struct container *container);
