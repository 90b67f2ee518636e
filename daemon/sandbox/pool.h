/*
 * The index of all tasks, by caller and id, where every method starts. The pool owns the back end,
 * the state directory and the warm containers. Its limits and its queue are in admission.h.
 */
#pragma once

#include "daemon/sandbox/task.h"

struct pool;

/*
 * Opens the state directory, and adopts the sandboxes that it records. `config` must outlive the
 * pool. `settled` runs once, from the loop, when the fate of each of those is known.
 */
struct error *pool_new(struct event_base *base, const struct config *config,
                       void (*settled)(void *context), void *context, struct pool **made) MUST_USE;

/*
 * Removes the warm containers, and every sandbox too if the configuration says so, and then calls
 * back from the loop. No call may be in flight.
 */
void pool_stop(struct pool *pool, void (*stopped)(void *context));

/* Whether a removal has neither ended nor failed. */
bool pool_is_removing(const struct pool *pool);

/* Follows a change to the configuration. Sandboxes keep the settings that they have. */
void pool_reconfigure(struct pool *pool);

/* Leaves every container as it is. Accepts NULL. */
void pool_free(struct pool *pool);

/* Before the loop first runs. `restorer` must outlive the pool. */
void pool_set_restorer(struct pool *pool, sandbox_restore_fn *restore, void *restorer);

struct container_registry *pool_registry(const struct pool *pool);
struct backend *pool_backend(const struct pool *pool);
struct history *pool_history(const struct pool *pool);
struct persistent *pool_persistent(const struct pool *pool);
struct store *pool_store(const struct pool *pool);
struct warm_pool *pool_warm(const struct pool *pool);

/* NULL if the pool knows nothing of that id. A task may have no current sandbox. */
struct task *pool_task(const struct pool *pool, const struct caller *owner, const char *task_id);

/* The task's current sandbox, or else `task_not_found`. */
struct error *pool_find(const struct pool *pool, const struct caller *owner, const char *task_id,
                        struct sandbox **sandbox) MUST_USE;

/*
 * Makes a new current sandbox, taking what `lease` holds. It lasts only if the caller puts a
 * HOLD_CREATE on it at once. With no room it is `capacity`, unless it may `queue`.
 */
struct error *pool_add(struct pool *pool, struct lease *lease, bool queue, struct sandbox **sandbox)
    MUST_USE;

/* As task_purge(), for a task that the pool may not have known of until now. */
struct error *pool_purge(struct pool *pool, const struct caller *owner, const char *task_id)
    MUST_USE;

/* Visits each task's current sandbox, oldest task first. */
void pool_each(const struct pool *pool, void (*visit)(void *context, struct sandbox *sandbox),
               void *context);

/* Ends the sandboxes and the prewarms that are tied to this connection. */
void pool_disconnect(struct pool *pool, uint64_t connection);

/* Its gateway went away. As at a restart of the daemon, the prewarms end and the sandboxes stay. */
void pool_lose_relay(struct pool *pool, uint64_t connection);

size_t pool_sandbox_count(const struct pool *pool);
