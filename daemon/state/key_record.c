#include "daemon/state/key_record.h"

#define KEY_VERSION 1

json_t *key_record_to_json(const struct access_key *key)
{
    return caller_add_to_record(
        key->caller,
        xcheck(json_pack("{si ss ss* ss* sf sf}", "version", KEY_VERSION, "sha256", key->hash,
                         "task_id", key->task_id, "maker", key->maker, "created_at",
                         key->created_at, "expires_at", key->expires_at)));
}

struct error *key_record_from_json(json_t *record, struct access_key *key)
{
    AUTO_CALLER const struct caller *caller = NULL;
    const char *hash, *task_id = NULL, *maker = NULL;
    json_error_t problem;
    json_int_t version;

    if (json_unpack_ex(record, &problem, 0, "{sI ss s?s s?s sF sF}", "version", &version, "sha256",
                       &hash, "task_id", &task_id, "maker", &maker, "created_at", &key->created_at,
                       "expires_at", &key->expires_at) < 0)
        return error_new(ERROR_INTERNAL, "%s", problem.text);
    if (version != KEY_VERSION)
        return error_new(ERROR_UNSUPPORTED, "this release does not know its version, %lld",
                         version);
    if (!access_key_set_hash(key, hash))
        return error_new(ERROR_INTERNAL, "it has no hash");
    if (!task_id && !json_object_get(record, "caller"))
        return error_new(ERROR_INTERNAL, "it names neither a caller nor a task");

    struct error *error = caller_from_record(record, &caller);
    if (error)
        return error;
    key->caller = task_id ? caller_new_untrusted(caller) : TAKE(caller);
    key->task_id = xstrdup(task_id);
    key->maker = xstrdup(maker);
    return NULL;
}
