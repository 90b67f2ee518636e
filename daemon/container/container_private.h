/* The inside of a container, for container.c and container_parking.c. */
#pragma once

#include "daemon/container/container.h"
#include "daemon/container/container_watch.h"

struct container {
    struct container_registry *registry;
    struct container_info info;
    json_t *guest_warnings;
    void (*changed)(void *context);
    void *context;

    enum container_state state;
    enum backend_open opening; /* how the present link was, or is being, opened */
    const char *channel_kind;
    char *why_attach;
    bool ends_with_link;
    bool remove_wanted;
    bool is_new;             /* it was made by this daemon, and no guest has been set up in it */
    bool maybe_created_late; /* the engine never answered the create */
    unsigned attaches;       /* since it was last ready */
    double retry_interval;
    double paused_since; /* 0 unless an attach has found it paused since it was last ready */
    struct container_watch *watch;
    struct container_sighting seen;

    enum parking parking;  /* as its owner wants it */
    bool maybe_frozen;     /* by this daemon or an earlier one, and not known to be thawed since */
    bool is_restarting;    /* after a stop of its owner's */
    struct error *refusal; /* see container_refusal() */

    /* The present state's work, and its outcome. */
    struct job *job;
    struct channel *channel;
    struct stream *request;
    struct timer *timer;
    struct timer *advance;
    bool finished;
    bool link_closed;
    bool exit_examined;
    struct error *outcome;

    struct error *error;
};

/* Ends the present state's work. Takes `error`, which may be NULL. */
void container_finish(struct container *container, struct error *error);

/* The same, as the callback of `job`. */
job_done_fn container_finish_job;

/* Takes in those of a result of the guest's. */
void container_add_warnings(struct container *container, struct bytes result);
