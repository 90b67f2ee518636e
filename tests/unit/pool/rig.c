#include "tests/unit/pool/rig.h"

#include <glob.h>
#include <signal.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"

#define MAX_OPERATIONS 100000

struct rig rig;

void run(void)
{
    event_base_loop(rig.base, EVLOOP_NONBLOCK);
}

void complete(enum step step)
{
    run();
    assert_non_null(memory_pending(step, 0));
    memory_complete(memory_pending(step, 0));
    run();
}

void refuse(enum step step, enum error_kind kind)
{
    run();
    assert_non_null(memory_pending(step, 0));
    memory_fail(memory_pending(step, 0), kind);
    run();
}

void complete_until(enum step step)
{
    for (run(); !memory_pending(step, 0);)
        complete(STEP_ANY);
}

void complete_all(void)
{
    run();
    for (size_t count = 0; memory_pending(STEP_ANY, 0); count++) {
        assert_true(count < MAX_OPERATIONS);
        complete(STEP_ANY);
    }
}

void pass_time(double seconds)
{
    run();
    clock_advance(seconds);
    run();
}

/* Calls. */

static struct test_call *new_call(void)
{
    struct test_call *call = xmalloc(sizeof(*call));

    *call = (struct test_call){.outcome = "waiting", .earlier = rig.calls};
    rig.calls = call;
    return call;
}

void cancel(struct test_call *call)
{
    if (strcmp(call->outcome, "waiting") == 0)
        call->outcome = "dropped";
    hold_drop(TAKE(call->hold));
    task_wait_drop(TAKE(call->wait));
    snapshot_queue_cancel(TAKE(call->snapshot));
}

static void end_call(void *context, const struct error *error)
{
    struct test_call *call = context;

    assert_outcome(call, "waiting");
    call->outcome = error ? error_kind_name(error->kind) : "done";
    cancel(call);
}

static void on_created(void *context, struct sandbox *sandbox)
{
    struct test_call *call = context;

    call->origin = sandbox_claim_origin(sandbox);
    end_call(call, NULL);
}

static void on_usable(void *context, struct sandbox *sandbox)
{
    (void)context;
    assert_non_null(container_channel(sandbox_container(sandbox)));
    assert_int_not_equal(memory_condition(container_info(sandbox_container(sandbox))->name),
                         BACKEND_PAUSED);
}

static void on_granted(void *context, struct sandbox *sandbox)
{
    (void)sandbox;
    end_call(context, NULL);
}

static void on_snapshot(void *context, const struct error *error, const struct snapshot *taken)
{
    struct test_call *call = context;

    assert_true(!error != !taken);
    call->snapshot = NULL;
    end_call(call, error);
}

static struct test_call *wait_for_create(struct test_call *call, struct sandbox *sandbox)
{
    static const struct hold_handler handler = {.ready = on_created, .failed = end_call};

    call->hold = sandbox_hold(sandbox, HOLD_CREATE, &handler, call);
    return call;
}

static struct test_call *add(uid_t uid, const char *task_id, const char *profile,
                             const json_t *layer, bool queue)
{
    struct lease lease = {.owner = caller_new_user(uid, uid),
                          .task_id = xstrdup(task_id),
                          .profile = xstrdup(profile),
                          .created_at = timer_wall_clock()};
    struct test_call *call = new_call();
    struct sandbox *sandbox;

    assert_no_error(
        settings_apply(config_profile(rig.config, profile)->settings, layer, &lease.settings));

    AUTO_ERROR struct error *error = pool_add(rig.pool, &lease, queue, &sandbox);
    lease_clear(&lease);
    if (!error)
        return wait_for_create(call, sandbox);
    end_call(call, error);
    return call;
}

struct test_call *create(uid_t uid, const char *task_id, unsigned flags)
{
    json_auto_t *layer = json_pack("{sb si}", "persistent", flags & PERSISTENT, "idle_timeout",
                                   flags & IDLES ? IDLE_SECONDS : 0);

    return add(uid, task_id, "test", layer, flags & QUEUE);
}

struct test_call *create_with(uid_t uid, const char *task_id, const char *profile,
                              const char *params)
{
    json_auto_t *layer = make_layer(params);

    return add(uid, task_id, profile, layer, false);
}

struct sandbox *sandbox_of(uid_t uid, const char *task_id)
{
    AUTO_CALLER const struct caller *owner = caller_new_user(uid, uid);
    const struct task *task = pool_task(rig.pool, owner, task_id);

    return task ? task_current(task) : NULL;
}

const char *container_of(uid_t uid, const char *task_id)
{
    return container_info(sandbox_container(xcheck(sandbox_of(uid, task_id))))->name;
}

struct test_call *revive(uid_t uid, const char *task_id)
{
    sandbox_renew(xcheck(sandbox_of(uid, task_id)), NULL);
    return wait_for_create(new_call(), sandbox_of(uid, task_id));
}

struct test_call *use(uid_t uid, const char *task_id)
{
    static const struct hold_handler handler = {.ready = on_usable, .failed = end_call};
    struct test_call *call = new_call();

    call->hold = sandbox_hold(xcheck(sandbox_of(uid, task_id)), HOLD_USE, &handler, call);
    return call;
}

struct test_call *ask(uid_t uid, const char *task_id, enum hold_kind kind)
{
    static const struct hold_handler handler = {.ready = on_granted, .failed = end_call};
    struct test_call *call = new_call();

    call->hold = sandbox_hold(xcheck(sandbox_of(uid, task_id)), kind, &handler, call);
    return call;
}

struct test_call *cleanup(uid_t uid, const char *task_id, bool purge)
{
    AUTO_CALLER const struct caller *owner = caller_new_user(uid, uid);
    struct test_call *call = new_call();

    if (purge)
        assert_no_error(pool_purge(rig.pool, owner, task_id));

    struct task *task = pool_task(rig.pool, owner, task_id);
    if (task)
        task_end(task, "was cleaned up");
    if (task && task_counts(task).leaving > 0)
        call->wait = task_wait_gone(task, end_call, call);
    else
        end_call(call, NULL);
    return call;
}

struct test_call *snapshot(uid_t uid, const char *task_id)
{
    struct test_call *call = new_call();
    struct sandbox *sandbox = xcheck(sandbox_of(uid, task_id));

    call->snapshot = snapshot_queue_add(rig.snapshots, sandbox, sandbox_lease(sandbox)->owner,
                                        task_id, on_snapshot, call);
    return call;
}

/* Starting and stopping. */

static void on_settled(void *context)
{
    ((struct rig *)context)->settled = true;
}

static void on_stopped(void *context)
{
    ((struct rig *)context)->stopped = true;
}

static void open_pool(void)
{
    rig.settled = false;
    assert_no_error(pool_new(rig.base, rig.config, on_settled, &rig, &rig.pool));
    assert_no_error(snapshot_catalog_new(rig.base, rig.pool, &rig.catalog));
    rig.snapshots = snapshot_queue_new(rig.base, rig.pool, rig.catalog);
    run();
}

static void close_pool(void)
{
    snapshot_queue_free(rig.snapshots);
    snapshot_catalog_free(rig.catalog);
    pool_free(rig.pool);
}

void rig_start_with(const char *sections)
{
    static const struct backend_type *const types[] = {&memory_backend, NULL};
    char directory[] = "/tmp/sandboxd-pool-XXXXXX";
    AUTO_FREE char *text = xasprintf("[daemon]\non_stop = remove\n%s\n", sections);
    struct config_flags flags = {
        .socket = "/s", .state_dir = xcheck(mkdtemp(directory)), .backends = types};

    signal(SIGPIPE, SIG_IGN);
    log_set_level(getenv("TEST_DEBUG") ? LOG_DEBUG : LOG_ERR);
    rig = (struct rig){.base = xcheck(event_base_new())};
    assert_no_error(load_bytes(text, strlen(text), flags, &rig.config));
    open_pool();
}

void rig_start(const char *daemon, const char *policy, unsigned warm)
{
    AUTO_FREE char *text = xasprintf("default_profile = test\n%s\n[policy]\n%s\n"
                                     "[profile standard]\nwarm = 0\n[profile test]\nwarm = %u",
                                     daemon, policy, warm);

    rig_start_with(text);
}

void rig_restart(void)
{
    close_pool();
    open_pool();
}

static void delete_snapshots(uid_t uid)
{
    AUTO_CALLER const struct caller *owner = caller_new_user(uid, uid);
    json_auto_t *list = snapshot_catalog_describe(rig.catalog, owner);

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(list, i), "name"));

        assert_no_error(
            snapshot_catalog_delete(rig.catalog, snapshot_catalog_find(rig.catalog, owner, name)));
    }
}

/* A folder can be removed only if no record is left in it. */
static void remove_state_directory(void)
{
    static const char *const names[] = {"id", "engine", "sandboxes", "snapshots", ""};
    AUTO_FREE char *pattern = xasprintf("%s/{persistent/*,persistent}", rig.config->state_dir);
    glob_t lasting = {0};

    glob(pattern, GLOB_BRACE, NULL, &lasting);
    for (size_t i = 0; i < lasting.gl_pathc; i++)
        assert_int_equal(remove(lasting.gl_pathv[i]), 0);
    globfree(&lasting);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", rig.config->state_dir, names[i]);

        assert_int_equal(remove(path), 0);
    }
}

static void note_sandbox(void *context, struct sandbox *sandbox)
{
    *(struct sandbox **)context = sandbox;
}

void rig_stop(void)
{
    for (struct sandbox *last = NULL; pool_each(rig.pool, note_sandbox, &last), last;)
        sandbox_end(TAKE(last), "was cleaned up");
    for (uid_t uid = ALICE; uid <= CAROL; uid++)
        delete_snapshots(uid);
    pool_stop(rig.pool, on_stopped);
    for (int i = 0; i < 3; i++) {
        complete_all();
        pass_time(60); /* for whatever failed, and is tried again */
    }
    complete_all();
    assert_true(rig.stopped);
    assert_false(pool_is_removing(rig.pool));
    assert_int_equal(pool_sandbox_count(rig.pool), 0);
    assert_int_equal(memory_container_count(), 0);
    while (rig.calls) {
        assert_string_not_equal(rig.calls->outcome, "waiting");
        free(TAKE_LEAVING(rig.calls, rig.calls->earlier));
    }
    close_pool();
    remove_state_directory();
    config_free(rig.config);
    event_base_free(rig.base);
}
