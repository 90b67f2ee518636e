/* A record from the state directory: it is refused whole, or read so that it can be stored again.
 */
#include "daemon/state/sandbox_record.h"
#include "tests/fuzz/harness.h"

/* A new record, or NULL if `record` is refused. */
static json_t *rewrite(json_t *record)
{
    __attribute__((cleanup(lease_clear))) struct lease lease = {0};
    __attribute__((cleanup(container_info_clear))) struct container_info info = {0};
    AUTO_ERROR struct error *error = record_from_json(record, &lease, &info);

    if (error) {
        REQUIRE(*error->message && !lease.task_id && !lease.settings && !info.name);
        return NULL;
    }

    json_auto_t *written = record_to_json(&lease, &info);

    return harness_reload(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *record = json_loadb((const char *)data, size, 0, NULL);
    json_auto_t *once = record ? rewrite(record) : NULL;
    json_auto_t *twice = once ? rewrite(once) : NULL;

    if (once) {
        REQUIRE(json_equal(once, twice));
        REQUIRE(json_equal(json_object_get(once, "owner"), json_object_get(record, "owner")));
        REQUIRE(json_equal(json_object_get(once, "task_id"), json_object_get(record, "task_id")));
    }
    return 0;
}
