/*
 * A back end in memory, with a scripted guest in each container. Whatever the daemon asks of either
 * becomes an operation, which waits until the test completes it or fails it.
 *
 * Like a real engine, it outlives a daemon. It fails the test if two containers run on one task's
 * persistent files, or if those are purged under a running one.
 */
#pragma once

#include "daemon/backend/backend.h"

enum step {
    STEP_FIND_IMAGE,
    STEP_CREATE,
    STEP_OPEN,
    STEP_GREET,   /* the guest's answer to the greeting */
    STEP_SETUP,   /* its answer to OPERATION_SETUP */
    STEP_REQUEST, /* its answer to any other */
    STEP_EXAMINE,
    STEP_PAUSE,
    STEP_UNPAUSE,
    STEP_STOP,
    STEP_REMOVE,
    STEP_PURGE,
    STEP_COMMIT,
    STEP_UNCOMMIT,
    STEP_LIST,
    STEP_TIDY,
    STEP_ANY,
};

struct pending;

extern const struct backend_type memory_backend;

/* The operation of that kind that has `skip` older ones, or NULL. */
struct pending *memory_pending(enum step step, size_t skip);
size_t memory_pending_count(enum step step);

void memory_complete(struct pending *pending);

/* An engine's operation ends in `kind`. In place of a guest's answer, its container dies. */
void memory_fail(struct pending *pending, enum error_kind kind);

size_t memory_container_count(void);
const char *memory_container_name(size_t index); /* oldest first */

enum backend_condition memory_condition(const char *name);

/* What may befall a container from outside. */
void memory_drop_stream(const char *name);
void memory_unpause(const char *name);
void memory_kill(const char *name);
void memory_delete(const char *name);

/* Makes every image's name stand for another image. */
void memory_change_images(void);
