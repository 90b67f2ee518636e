#include "daemon/rpc/quota.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "daemon/rpc/message/bounds.h"
#include "protocol/scan.h"

/* A user's bytes must have room for several of the largest requests. */
#define REQUESTS_PER_USER 8

struct quota {
    LIST_ENTRY(quota) link;
    struct quotas *quotas;
    const struct caller *caller;
    size_t connections;
    size_t calls;
    size_t bytes;
    struct timeval turn;
    double spent; /* in that turn */
};

struct quotas {
    LIST_HEAD(, quota) users;
    size_t connections;
    size_t calls;
    size_t bytes;
    bool closed;
    size_t max_connections;
    uint64_t max_request_size;
    uint64_t max_bytes_per_user;
};

/* Clients must leave descriptors for the engine and the sandboxes. */
static size_t affordable_connections(void)
{
    struct rlimit descriptors;

    if (getrlimit(RLIMIT_NOFILE, &descriptors) < 0)
        return BOUND_CONNECTIONS;
    return MIN(descriptors.rlim_cur / 4 * 3, BOUND_CONNECTIONS);
}

struct quotas *quotas_new(uint64_t max_request_size)
{
    struct quotas *quotas = xcalloc(1, sizeof(*quotas));
    uint64_t largest = MIN(max_request_size, INT64_MAX / REQUESTS_PER_USER);

    quotas->max_connections = affordable_connections();
    quotas->max_request_size = max_request_size;
    quotas->max_bytes_per_user = MAX(BOUND_BYTES_PER_USER, largest * REQUESTS_PER_USER);
    return quotas;
}

void quotas_free(struct quotas *quotas)
{
    free(quotas);
}

void quotas_close(struct quotas *quotas)
{
    quotas->closed = true;
}

struct server_load quotas_load(const struct quotas *quotas)
{
    return (struct server_load){quotas->connections, quotas->calls, quotas->bytes};
}

static size_t unreserved(size_t total)
{
    return total - total / BOUND_RESERVE_FRACTION;
}

/* How much of `total` may be in use, for a user who has `held` to be given one more. */
static size_t open_to(size_t held, size_t total)
{
    return held < BOUND_FEW ? total : unreserved(total);
}

static size_t connection_share(const struct quotas *quotas)
{
    size_t usable = unreserved(quotas->max_connections);
    size_t share = MIN(usable / 2, BOUND_CONNECTIONS_PER_USER);

    return MAX(share, MIN(usable, BOUND_PROMISED_CONNECTIONS));
}

static uint64_t max_bytes(const struct quotas *quotas)
{
    return MIN(quotas->max_bytes_per_user, INT64_MAX / BOUND_FULL_USERS) * BOUND_FULL_USERS;
}

/* While the daemon as a whole is full, those who hold most give way, and the others go on. */
static uint64_t byte_share(const struct quotas *quotas)
{
    return quotas->bytes < max_bytes(quotas) ? quotas->max_bytes_per_user
                                             : BOUND_LEAN_BYTES_PER_USER;
}

json_t *quotas_limits(const struct quotas *quotas)
{
    const struct {
        const char *name;
        uint64_t value;
    } rows[] = {
        {"max_request_size", quotas->max_request_size},
        {"max_request_values", SCAN_MAX_TOKENS},
        {"max_request_depth", SCAN_MAX_DEPTH},
        {"max_id_size", BOUND_ID_SIZE},
        {"max_batch_size", BOUND_BATCH_SIZE},
        {"max_connections", quotas->max_connections},
        {"max_connections_per_user", connection_share(quotas)},
        {"max_calls", BOUND_CALLS},
        {"max_calls_per_user", BOUND_CALLS_PER_USER},
        {"max_relief_calls_per_user", BOUND_RELIEF_CALLS_PER_USER},
        {"max_unread_output", BOUND_UNREAD_OUTPUT},
        {"max_unread_answers", BOUND_UNREAD_ANSWERS},
        {"max_pending_input", BOUND_PENDING_INPUT},
        {"max_buffered", max_bytes(quotas)},
        {"max_buffered_per_user", quotas->max_bytes_per_user},
    };
    json_t *limits = xcheck(json_object());

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        json_object_set_new(limits, rows[i].name, json_integer((json_int_t)rows[i].value));
    return limits;
}

static struct quota *find_or_add(struct quotas *quotas, const struct caller *caller)
{
    struct quota *quota;

    LIST_FOREACH(quota, &quotas->users, link)
        if (caller_same(quota->caller, caller))
            return quota;
    quota = xmalloc(sizeof(*quota));
    *quota = (struct quota){.quotas = quotas, .caller = caller_ref(caller)};
    LIST_INSERT_HEAD(&quotas->users, quota, link);
    return quota;
}

static struct error *at_limit(const char *holder, uint64_t limit, const char *things,
                              const char *remedy)
{
    struct error *error = error_new(ERROR_CAPACITY, "%s is at its limit of %ju %s: %s", holder,
                                    (uintmax_t)limit, things, remedy);

    return error_with(error, "limit", json_integer((json_int_t)limit));
}

struct error *quota_connect(struct quotas *quotas, const struct caller *caller,
                            struct quota **quota)
{
    if (quotas->connections >= quotas->max_connections)
        return at_limit("the daemon", quotas->max_connections, "connections", "try again later");

    struct quota *found = find_or_add(quotas, caller);
    size_t total = open_to(found->connections, quotas->max_connections);

    if (found->connections >= connection_share(quotas))
        return at_limit("this user", connection_share(quotas), "connections",
                        "close some, or share one between calls");
    if (quotas->connections >= total)
        return at_limit("the daemon", total, "connections", "close some, or try again later");
    found->connections++;
    quotas->connections++;
    *quota = found;
    return NULL;
}

void quota_disconnect(struct quota *quota)
{
    quota->quotas->connections--;
    if (--quota->connections > 0)
        return;
    LIST_REMOVE(quota, link);
    caller_unref(quota->caller);
    free(quota);
}

struct error *quota_start_call(struct quota *quota, bool always_admitted)
{
    size_t limit = BOUND_CALLS_PER_USER + (always_admitted ? BOUND_RELIEF_CALLS_PER_USER : 0);
    size_t total = open_to(quota->calls, BOUND_CALLS);

    if (quota->quotas->closed && !always_admitted)
        return error_new(ERROR_CAPACITY, "the daemon is stopping: connect again once it is back");
    if (quota->calls >= limit)
        return at_limit("this user", limit, "calls in flight",
                        "wait for some to end, or cancel them");
    if (quota->quotas->calls >= total && !always_admitted)
        return at_limit("the daemon", total, "calls in flight", "try again later");
    quota->calls++;
    quota->quotas->calls++;
    return NULL;
}

void quota_end_call(struct quota *quota)
{
    quota->calls--;
    quota->quotas->calls--;
}

bool quota_has_time(struct quota *quota, struct timeval turn)
{
    if (timercmp(&quota->turn, &turn, !=))
        quota->spent = 0;
    quota->turn = turn;
    return quota->spent < BOUND_TURN_SECONDS;
}

void quota_spend(struct quota *quota, double seconds)
{
    quota->spent += seconds;
}

void quota_charge(struct quota *quota, size_t *charged, size_t size)
{
    quota->bytes = quota->bytes - *charged + size;
    quota->quotas->bytes = quota->quotas->bytes - *charged + size;
    *charged = size;
}

size_t quota_bound(const struct quota *quota, size_t usual)
{
    return quota->bytes < byte_share(quota->quotas) / 2 ? usual : BOUND_ALLOWANCE;
}

struct error *quota_check_room(const struct quota *quota, size_t size)
{
    uint64_t limit = byte_share(quota->quotas);

    if (size <= BOUND_ALLOWANCE || quota->bytes < limit)
        return NULL;
    return at_limit("this user", limit, "buffered bytes",
                    "read the answers that wait, and send fewer large requests at once");
}
