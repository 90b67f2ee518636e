/* The methods that look at sandboxes, which does not count as using them. */
#include "daemon/methods/guest/sequence.h"
#include "daemon/policy/policy.h"
#include "daemon/sandbox/description.h"
#include "protocol/message.h"

static json_t *describe_without_usage(const struct sandbox *sandbox)
{
    json_t *answer = description_of(sandbox);

    json_object_set_new(answer, "usage", json_null());
    return answer;
}

/* Null where the host does not count it. */
static json_t *count_of(struct bytes result, enum field field)
{
    uint64_t count = message_number(result, field, UINT64_MAX);

    if (count > INT64_MAX)
        return json_null();
    return field == FIELD_CPU ? json_real((double)count / 1e6) : json_integer((json_int_t)count);
}

static void finish_inspect(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    json_t *answer = description_of(sequence_sandbox(sequence));
    struct bytes result = outcome->result;

    (void)state;
    json_object_set_new(answer, "usage",
                        json_pack("{so so so so so}", "cpu", count_of(result, FIELD_CPU), "memory",
                                  count_of(result, FIELD_MEMORY), "pids",
                                  count_of(result, FIELD_PIDS), "peak_memory",
                                  count_of(result, FIELD_PEAK_MEMORY), "disk",
                                  count_of(result, FIELD_DISK)));
    description_drop_guesses(sequence_sandbox(sequence), json_object_get(answer, "usage"));
    sequence_answer(sequence, answer);
}

static void begin_inspect(struct sequence *sequence, void *state)
{
    struct guest_request request = {guest_message(OPERATION_USAGE), .survives_interrupt = true};

    sequence_send(sequence, &request, finish_inspect, state);
}

struct call_status method_inspect(struct call *call, void *context)
{
    static const struct sequence_kind kind = {
        begin_inspect, .answer_if_lost = describe_without_usage, .only_looks = true};

    return sequence_start(call, context, &kind, NULL);
}

struct listing {
    const struct call *call;
    json_t *sandboxes;
};

static bool has_labels(const struct settings *settings, const json_t *wanted)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)wanted, key, value)
        if (!json_equal(value, json_object_get(settings->labels, key)))
            return false;
    return true;
}

static void add_if_wanted(void *context, struct sandbox *sandbox)
{
    const struct listing *listing = context;
    const struct lease *lease = sandbox_lease(sandbox);

    if ((caller_same(lease->owner, call_caller(listing->call)) ||
         call_boolean(listing->call, "all", false)) &&
        has_labels(lease->settings, json_object_get(call_params(listing->call), "labels")))
        json_array_append_new(listing->sandboxes, description_of(sandbox));
}

struct call_status method_list(struct call *call, void *context)
{
    const struct service *service = context;

    if (call_boolean(call, "all", false) && !caller_is_trusted(call_caller(call)))
        return call_fail(call, error_param(ERROR_FORBIDDEN, "all",
                                           "only root and the daemon's own user may list every "
                                           "user's sandboxes; leave all out"));

    struct listing listing = {call, json_array()};
    pool_each(service->pool, add_if_wanted, &listing);
    return call_answer(call, json_pack("{so}", "sandboxes", listing.sandboxes));
}
