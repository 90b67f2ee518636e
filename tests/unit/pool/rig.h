/* The real pool on the back end in memory, and calls that use it as the methods do. */
#pragma once

#include "daemon/sandbox/pool.h"
#include "daemon/snapshot/queue.h"
#include "tests/unit/config/fixtures.h"
#include "tests/unit/pool/clock.h"
#include "tests/unit/pool/memory_backend.h"

enum {
    ALICE = 60001,
    BOB,
    CAROL
};

enum {
    QUEUE = 1,
    PERSISTENT = 2,
    IDLES = 4, /* after IDLE_SECONDS */
};
#define IDLE_SECONDS 30

/* It lasts until rig_stop(). `outcome` is "waiting", "done", "dropped", or an error's name. */
struct test_call {
    const char *outcome;
    struct sandbox_origin origin;
    struct hold *hold;
    struct task_wait *wait;
    struct snapshot_request *snapshot;
    struct test_call *earlier;
};

struct rig {
    struct event_base *base;
    struct config *config;
    struct pool *pool;
    struct snapshot_catalog *catalog;
    struct snapshot_queue *snapshots;
    bool settled;
    bool stopped;
    struct test_call *calls;
};

extern struct rig rig;

/* `daemon` and `policy` are lines of those sections. */
void rig_start(const char *daemon, const char *policy, unsigned warm);

/* With these sections after `[daemon]`, which they may go on with. */
void rig_start_with(const char *sections);

/* Stops the pool, and asserts that every call has ended, and that nothing is left anywhere. */
void rig_stop(void);

/* As after a crash. No call may be waiting. */
void rig_restart(void);

/* Runs the loop until nothing is left to do without the back end or the clock. */
void run(void);

/* Each runs the loop before and after. complete() and refuse() take the oldest of its kind. */
void complete(enum step step);
void refuse(enum step step, enum error_kind kind);
void complete_until(enum step step); /* all others, until one of this kind waits */
void complete_all(void);
void pass_time(double seconds);

/* None of these runs the loop, so several can fall into one turn of it. */
struct test_call *create(uid_t uid, const char *task_id, unsigned flags); /* or replace */
struct test_call *create_with(uid_t uid, const char *task_id, const char *profile,
                              const char *params); /* JSON, as make_layer() takes it */
struct test_call *revive(uid_t uid, const char *task_id);
struct test_call *use(uid_t uid, const char *task_id); /* waits until the sandbox fails it */
struct test_call *ask(uid_t uid, const char *task_id, enum hold_kind kind); /* done once granted */
struct test_call *cleanup(uid_t uid, const char *task_id, bool purge);
struct test_call *snapshot(uid_t uid, const char *task_id);
void cancel(struct test_call *call);

/* The task's current sandbox, or NULL. */
struct sandbox *sandbox_of(uid_t uid, const char *task_id);
const char *container_of(uid_t uid, const char *task_id);

#define assert_outcome(call, expected) assert_string_equal((call)->outcome, expected)
