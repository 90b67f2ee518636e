/*
 * One user's task id, and the sandboxes that have gone by it: the current one, one that it is about
 * to replace, and those that are still being removed. The pool owns it.
 */
#pragma once

#include "daemon/sandbox/sandbox.h"

struct task;
struct task_wait;

/* `changed` runs from the loop after any of its sandboxes has changed, and may free the task. */
struct task *task_new(const struct sandbox_shared *shared, void (*changed)(void *context),
                      void *context);

/* Nothing may wait on it any longer. */
void task_free(struct task *task);

/*
 * Each makes the current sandbox, as sandbox_new() and sandbox_adopt() do. One that was current
 * before is removed only once the new one has found its image, so that a mistake loses nothing.
 */
struct sandbox *task_add(struct task *task, struct lease *lease);
struct sandbox *task_adopt(struct task *task, struct lease *lease, struct container_info *info);

/* The newest sandbox that is not ending, or NULL. */
struct sandbox *task_current(const struct task *task);

/* Ends every sandbox, as sandbox_end() does. */
void task_end(struct task *task, const char *why);

/* Ends those that are tied to this connection, one that is about to be replaced included. */
void task_disconnect(struct task *task, uint64_t connection);

/*
 * Deletes the persistent files of that name, once the sandboxes that are ending are gone. End the
 * current one first. A later one waits for this.
 */
void task_purge(struct task *task, const char *files);

/* How many sandboxes it has, ending or not, and one more for a purge. */
size_t task_load(const struct task *task);

/* How many of those are on their way out, and are not stuck. */
size_t task_leaving_count(const struct task *task);

/* How its last sandbox expired, to follow "the task", or NULL if it did not. */
const char *task_expiry(const struct task *task);

/*
 * Calls back from the loop when nothing is on its way out any longer, or with the reason why
 * something could not be removed. The caller drops the wait, before that or after.
 */
struct task_wait *task_wait_gone(struct task *task, backend_done_fn *done, void *context);
void task_wait_drop(struct task_wait *wait); /* accepts NULL */
