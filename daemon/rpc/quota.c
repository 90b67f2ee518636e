#include "daemon/rpc/quota.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "daemon/rpc/message/bounds.h"
#include "protocol/scan.h"

/* A user's bytes must have room for several of the largest requests. */
#define REQUESTS_PER_USER 8

struct account {
    const struct caller *caller;
    size_t connections;
    size_t calls;
    size_t bytes;
    struct timeval turn;
    double spent; /* in that turn */
};

struct quota {
    struct quotas *quotas;
    struct account *account;
    size_t calls;
    size_t bytes;
};

struct quotas {
    void *accounts; /* a tree, by caller */
    struct account nobody;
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
        {"max_connections_without_rights", BOUND_CONNECTIONS_WITHOUT_RIGHTS},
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

static int compare_accounts(const void *one, const void *other)
{
    return caller_compare(((const struct account *)one)->caller,
                          ((const struct account *)other)->caller);
}

/* It lasts while it has a connection, so a new one must be given one. */
static struct account *find_or_add(struct quotas *quotas, const struct caller *caller)
{
    struct account **found = tfind(&(struct account){caller}, &quotas->accounts, compare_accounts);

    if (found)
        return *found;

    struct account *account = xmalloc(sizeof(*account));
    *account = (struct account){caller_ref(caller)};
    xcheck(tsearch(account, &quotas->accounts, compare_accounts));
    return account;
}

static void join(struct quota *quota, struct account *account)
{
    quota->account = account;
    account->connections++;
    account->calls += quota->calls;
    account->bytes += quota->bytes;
}

static void leave(const struct quota *quota, struct account *account)
{
    account->calls -= quota->calls;
    account->bytes -= quota->bytes;
    if (--account->connections > 0 || !account->caller)
        return;
    tdelete(account, &quota->quotas->accounts, compare_accounts);
    caller_unref(account->caller);
    free(account);
}

static void move(struct quota *quota, struct account *account)
{
    struct account *before = quota->account;

    join(quota, account);
    leave(quota, before);
}

static struct error *at_limit(const char *holder, uint64_t limit, const char *things,
                              const char *remedy)
{
    struct error *error = error_new(ERROR_CAPACITY, "%s is at its limit of %ju %s: %s", holder,
                                    (uintmax_t)limit, things, remedy);

    return error_with(error, "limit", json_integer((json_int_t)limit));
}

/* Whether `account` may have one more connection, beside `others` in all. A new one always may. */
static struct error *check_share(const struct quotas *quotas, const struct account *account,
                                 size_t others)
{
    size_t total = open_to(account->connections, quotas->max_connections);

    if (account->connections >= connection_share(quotas))
        return at_limit("this user", connection_share(quotas), "connections",
                        "close some, or share one between calls");
    if (others >= total)
        return at_limit("the daemon", total, "connections", "close some, or try again later");
    return NULL;
}

struct error *quota_connect(struct quotas *quotas, const struct caller *caller,
                            struct quota **quota)
{
    if (quotas->connections >= quotas->max_connections)
        return at_limit("the daemon", quotas->max_connections, "connections", "try again later");

    struct account *account = find_or_add(quotas, caller);
    struct error *error = check_share(quotas, account, quotas->connections);

    if (error)
        return error;
    *quota = xmalloc(sizeof(**quota));
    **quota = (struct quota){quotas};
    join(*quota, account);
    quotas->connections++;
    return NULL;
}

void quota_disconnect(struct quota *quota)
{
    quota->quotas->connections--;
    leave(quota, quota->account);
    free(quota);
}

struct error *quota_move(struct quota *quota, const struct caller *caller)
{
    struct quotas *quotas = quota->quotas;
    struct account *account = find_or_add(quotas, caller);
    struct error *error =
        account == quota->account ? NULL : check_share(quotas, account, quotas->connections - 1);

    if (!error)
        move(quota, account);
    return error;
}

void quota_disown(struct quota *quota)
{
    move(quota, &quota->quotas->nobody);
}

struct error *quota_start_call(struct quota *quota, bool always_admitted)
{
    size_t limit = BOUND_CALLS_PER_USER + (always_admitted ? BOUND_RELIEF_CALLS_PER_USER : 0);
    size_t total = open_to(quota->account->calls, BOUND_CALLS);

    if (quota->quotas->closed && !always_admitted)
        return error_new(ERROR_CAPACITY, "the daemon is stopping: connect again once it is back");
    if (quota->account->calls >= limit)
        return at_limit("this user", limit, "calls in flight",
                        "wait for some to end, or cancel them");
    if (quota->quotas->calls >= total && !always_admitted)
        return at_limit("the daemon", total, "calls in flight", "try again later");
    quota->calls++;
    quota->account->calls++;
    quota->quotas->calls++;
    return NULL;
}

void quota_end_call(struct quota *quota)
{
    quota->calls--;
    quota->account->calls--;
    quota->quotas->calls--;
}

bool quota_has_time(struct quota *quota, struct timeval turn)
{
    struct account *account = quota->account;

    if (timercmp(&account->turn, &turn, !=))
        account->spent = 0;
    account->turn = turn;
    return account->spent < BOUND_TURN_SECONDS;
}

void quota_spend(struct quota *quota, double seconds)
{
    quota->account->spent += seconds;
}

void quota_charge(struct quota *quota, size_t *charged, size_t size)
{
    quota->bytes = quota->bytes - *charged + size;
    quota->account->bytes = quota->account->bytes - *charged + size;
    quota->quotas->bytes = quota->quotas->bytes - *charged + size;
    *charged = size;
}

size_t quota_bound(const struct quota *quota, size_t usual)
{
    return quota->account->bytes < byte_share(quota->quotas) / 2 ? usual : BOUND_ALLOWANCE;
}

struct error *quota_check_room(const struct quota *quota, size_t size)
{
    uint64_t limit = byte_share(quota->quotas);

    if (size <= BOUND_ALLOWANCE || quota->account->bytes < limit)
        return NULL;
    return at_limit("this user", limit, "buffered bytes",
                    "read the answers that wait, and send fewer large requests at once");
}
