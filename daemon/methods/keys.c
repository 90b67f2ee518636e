/* The methods that make, list, delete and present keys. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/timer.h"
#include "daemon/methods/service/service.h"
#include "protocol/units.h"

/* A change to the keys, which is answered once it is on the disk. */
struct change {
    struct call *call;
    struct keyring *keyring;
    struct job *sync;
    json_t *answer;
    char *unshown; /* the id of a new key, until its secret has been handed over */
};

static void on_synced(void *context, const struct error *error)
{
    struct change *change = context;

    change->sync = NULL;
    if (error) {
        call_fail(change->call, error_copy(error));
        return;
    }
    free(TAKE(change->unshown));
    call_answer(change->call, TAKE(change->answer));
}

static void release(void *state)
{
    struct change *change = state;
    struct access_key *unshown =
        change->unshown ? keyring_find(change->keyring, change->unshown) : NULL;

    if (unshown)
        keyring_delete(unshown);
    job_cancel(change->sync);
    json_decref(change->answer);
    free(change->unshown);
    free(change);
}

/* Takes `answer`. `made` may be NULL. */
static struct call_status answer_when_synced(struct call *call, const struct service *service,
                                             json_t *answer, const struct access_key *made)
{
    static const struct call_handler handler = {.release = release};
    struct change *change = xmalloc(sizeof(*change));

    *change = (struct change){
        .call = call,
        .keyring = service->keyring,
        .sync = store_sync(pool_store(service->pool), on_synced, change),
        .answer = answer,
        .unshown = made ? xstrdup(made->id) : NULL,
    };
    return call_defer(call, &handler, change);
}

static json_t *describe(const struct access_key *key)
{
    return xcheck(json_pack("{ss ss sb ss? so so?}", "id", key->id, "caller",
                            caller_name(key->caller), "trusted", caller_is_trusted(key->caller),
                            "task_id", key->task_id, "created_at",
                            units_time_to_json(key->created_at), "expires_at",
                            key->expires_at > 0 ? units_time_to_json(key->expires_at) : NULL));
}

static struct error *check_request(const struct call *call)
{
    const char *name = call_string(call, "caller", NULL);
    bool trusted = call_boolean(call, "trusted", false);

    if ((name || trusted) && !caller_is_trusted(call_caller(call)))
        return error_param(ERROR_FORBIDDEN, name ? "caller" : "trusted",
                           "only a trusted caller may make a caller's key or a trusted one; ask "
                           "the operator, or give `task_id` alone");
    if (!name == !call_has(call, "task_id"))
        return error_param(ERROR_INVALID_PARAMS, "caller",
                           "give either `caller`, a name, or `task_id`, a task of your own");
    if (!name && trusted)
        return error_param(ERROR_INVALID_PARAMS, "trusted",
                           "a task's key is never trusted; leave `trusted` out");
    return name ? caller_check_name(name) : NULL;
}

static struct access_key requested_key(const struct call *call)
{
    const char *task_id = call_string(call, "task_id", NULL);
    const struct access_key *maker = task_id ? call_key(call) : NULL;
    double now = timer_wall_clock(), seconds = call_seconds(call, "expires_in", 0);
    struct access_key key = {
        .caller = task_id ? caller_new_untrusted(call_caller(call))
                          : caller_new_named(call_string(call, "caller", NULL),
                                             call_boolean(call, "trusted", false)),
        .task_id = xstrdup(task_id),
        .maker = maker ? xstrdup(maker->id) : NULL,
        .created_at = now,
        .expires_at = seconds > 0 ? now + seconds : 0,
    };

    if (maker && maker->expires_at > 0 && (seconds == 0 || maker->expires_at < key.expires_at))
        key.expires_at = maker->expires_at;
    return key;
}

struct call_status method_create_key(struct call *call, void *context)
{
    const struct service *service = context;
    struct error *error = check_request(call);

    if (error)
        return call_fail(call, error);

    struct access_key requested = requested_key(call), *key;
    AUTO_FREE char *secret = access_key_make_secret(&requested);
    if ((error = keyring_add(service->keyring, &requested, &key)))
        return call_fail(call, error);

    json_t *answer = describe(key);
    json_object_set_new(answer, "key", json_string(secret));
    return answer_when_synced(call, service, answer, key);
}

/* A task's key is always made by the task's owner, and no other is made by an untrusted caller. */
static bool may_manage(const struct caller *caller, const struct access_key *key)
{
    return caller_is_trusted(caller) || (key->task_id && caller_same(key->caller, caller));
}

struct listing {
    const struct caller *caller;
    json_t *keys;
};

static void add_if_allowed(void *context, const struct access_key *key)
{
    const struct listing *listing = context;

    if (may_manage(listing->caller, key))
        json_array_append_new(listing->keys, describe(key));
}

struct call_status method_list_keys(struct call *call, void *context)
{
    const struct service *service = context;
    struct listing listing = {call_caller(call), json_array()};

    keyring_each(service->keyring, add_if_allowed, &listing);
    return call_answer(call, json_pack("{so}", "keys", listing.keys));
}

struct call_status method_delete_key(struct call *call, void *context)
{
    const struct service *service = context;
    struct access_key *key = keyring_find(service->keyring, call_string(call, "id", NULL));

    if (!key || !may_manage(call_caller(call), key))
        return call_answer(call, json_pack("{sb}", "removed", false));
    keyring_delete(key);
    return answer_when_synced(call, service, json_pack("{sb}", "removed", true), NULL);
}

struct call_status method_authenticate(struct call *call, void *context)
{
    const struct service *service = context;
    struct error *error = call_check_may_authenticate(call);

    if (error)
        return call_fail(call, error);

    struct access_key *key = keyring_use(service->keyring, call_string(call, "key", NULL));
    if (!key)
        return call_fail(call, error_new(ERROR_UNAUTHENTICATED,
                                         "the key is wrong, has expired or was deleted: ask the "
                                         "operator for another"));
    if ((error = call_authenticate(call, key)))
        return call_fail(call, error);
    if (call_boolean(call, "relayed", false))
        call_set_relayed(call);
    return call_answer(call, json_pack("{ss sb ss*}", "caller", caller_name(key->caller), "trusted",
                                       caller_is_trusted(key->caller), "task_id", key->task_id));
}
