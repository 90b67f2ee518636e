/*
 * A caller's task id, and each sandbox that has that id: the current one, one that it is about to
 * replace, and those that are still being removed. The pool owns it.
 */
#pragma once

#include "daemon/sandbox/admission.h"
#include "daemon/sandbox/sandbox.h"

struct task_wait;

enum task_state {
    TASK_NEW,
    TASK_QUEUED, /* its current sandbox waits for room */
    TASK_ACTIVE,
    TASK_ENDING,  /* it has no current sandbox, but something is still to be removed */
    TASK_EXPIRED, /* only task_expiry() is left */
    TASK_GONE,
};

/* Only the files of this folder look inside. */
struct task {
    struct ticket ticket; /* first, so that a ticket leads to its task */
    char *id;
    struct sandbox_shared *shared;
    char *title;
    enum task_state state;
    TAILQ_HEAD(, sandbox) sandboxes; /* newest first */
    TAILQ_HEAD(, task_wait) waits;
    char *expiry;
    char *files_to_purge; /* until they are purged */
    struct job *purge;
    struct error *purge_error; /* until the waits are told */
    struct timer *advance;
    /* Runs whenever the state or the counts may have changed, and frees a TASK_GONE. */
    void (*changed)(void *context, struct task *task);
    void *context;
    struct task_list *list; /* these two are the pool's */
    TAILQ_ENTRY(task) entry;
};

struct task *task_new(struct sandbox_shared *shared, const struct caller *owner,
                      const char *task_id, void (*changed)(void *context, struct task *task),
                      void *context);

/* Nothing may wait on it any longer. */
void task_free(struct task *task);

/*
 * Makes the current sandbox, taking what `lease` holds. It waits for task_admit(). One that was
 * current before is removed only once the new one has its image, and room for its record.
 */
struct sandbox *task_add(struct task *task, struct lease *lease, enum task_state state);
void task_admit(struct task *task);

/* The newest sandbox that is not ending, or NULL. */
struct sandbox *task_current(const struct task *task);

/* Ends every sandbox, as sandbox_end() does. */
void task_end(struct task *task, const char *why);

/*
 * Deletes its persistent files, once the sandboxes that are ending are gone. End the
 * current one first. A later one waits for this.
 */
void task_purge(struct task *task);

struct task_counts task_counts(const struct task *task);

/* How its last sandbox expired, to follow "the task", or NULL if it did not. */
const char *task_expiry(const struct task *task);

/*
 * Calls back from the loop when nothing is on its way out any longer, or with the reason why
 * something could not be removed. The caller drops the wait, before that or after.
 */
struct task_wait *task_wait_gone(struct task *task, backend_done_fn *done, void *context);
void task_wait_drop(struct task_wait *wait); /* accepts NULL */
