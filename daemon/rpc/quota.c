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

struct account {
    LIST_ENTRY(account) link;
    struct accounts *accounts;
    uid_t uid;
    size_t connections;
    size_t calls;
    size_t bytes;
    struct timeval turn;
    double spent; /* in that turn */
};

struct accounts {
    LIST_HEAD(, account) users;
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

struct accounts *accounts_new(uint64_t max_request_size)
{
    struct accounts *accounts = xcalloc(1, sizeof(*accounts));
    uint64_t largest = MIN(max_request_size, INT64_MAX / REQUESTS_PER_USER);

    accounts->max_connections = affordable_connections();
    accounts->max_request_size = max_request_size;
    accounts->max_bytes_per_user = MAX(BOUND_BYTES_PER_USER, largest * REQUESTS_PER_USER);
    return accounts;
}

void accounts_free(struct accounts *accounts)
{
    free(accounts);
}

void accounts_close(struct accounts *accounts)
{
    accounts->closed = true;
}

struct server_load accounts_load(const struct accounts *accounts)
{
    return (struct server_load){accounts->connections, accounts->calls, accounts->bytes};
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

static size_t connection_share(const struct accounts *accounts)
{
    size_t usable = unreserved(accounts->max_connections);
    size_t share = MIN(usable / 2, BOUND_CONNECTIONS_PER_USER);

    return MAX(share, MIN(usable, BOUND_PROMISED_CONNECTIONS));
}

static uint64_t max_bytes(const struct accounts *accounts)
{
    return MIN(accounts->max_bytes_per_user, INT64_MAX / BOUND_FULL_USERS) * BOUND_FULL_USERS;
}

/* While the daemon as a whole is full, those who hold most give way, and the others go on. */
static uint64_t byte_share(const struct accounts *accounts)
{
    return accounts->bytes < max_bytes(accounts) ? accounts->max_bytes_per_user
                                                 : BOUND_LEAN_BYTES_PER_USER;
}

json_t *accounts_limits(const struct accounts *accounts)
{
    const struct {
        const char *name;
        uint64_t value;
    } rows[] = {
        {"max_request_size", accounts->max_request_size},
        {"max_request_values", SCAN_MAX_TOKENS},
        {"max_request_depth", SCAN_MAX_DEPTH},
        {"max_id_size", BOUND_ID_SIZE},
        {"max_batch_size", BOUND_BATCH_SIZE},
        {"max_connections", accounts->max_connections},
        {"max_connections_per_user", connection_share(accounts)},
        {"max_calls", BOUND_CALLS},
        {"max_calls_per_user", BOUND_CALLS_PER_USER},
        {"max_relief_calls_per_user", BOUND_RELIEF_CALLS_PER_USER},
        {"max_unread_output", BOUND_UNREAD_OUTPUT},
        {"max_unread_answers", BOUND_UNREAD_ANSWERS},
        {"max_pending_input", BOUND_PENDING_INPUT},
        {"max_buffered", max_bytes(accounts)},
        {"max_buffered_per_user", accounts->max_bytes_per_user},
    };
    json_t *limits = xcheck(json_object());

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        json_object_set_new(limits, rows[i].name, json_integer((json_int_t)rows[i].value));
    return limits;
}

static struct account *find_or_add(struct accounts *accounts, uid_t uid)
{
    struct account *account;

    LIST_FOREACH(account, &accounts->users, link)
        if (account->uid == uid)
            return account;
    account = xmalloc(sizeof(*account));
    *account = (struct account){.accounts = accounts, .uid = uid};
    LIST_INSERT_HEAD(&accounts->users, account, link);
    return account;
}

static struct error *at_limit(const char *holder, uint64_t limit, const char *things,
                              const char *remedy)
{
    struct error *error = error_new(ERROR_CAPACITY, "%s is at its limit of %ju %s: %s", holder,
                                    (uintmax_t)limit, things, remedy);

    return error_with(error, "limit", json_integer((json_int_t)limit));
}

struct error *account_connect(struct accounts *accounts, uid_t uid, struct account **account)
{
    if (accounts->connections >= accounts->max_connections)
        return at_limit("the daemon", accounts->max_connections, "connections", "try again later");

    struct account *found = find_or_add(accounts, uid);
    size_t total = open_to(found->connections, accounts->max_connections);

    if (found->connections >= connection_share(accounts))
        return at_limit("this user", connection_share(accounts), "connections",
                        "close some, or share one between calls");
    if (accounts->connections >= total)
        return at_limit("the daemon", total, "connections", "close some, or try again later");
    found->connections++;
    accounts->connections++;
    *account = found;
    return NULL;
}

void account_disconnect(struct account *account)
{
    account->accounts->connections--;
    if (--account->connections > 0)
        return;
    LIST_REMOVE(account, link);
    free(account);
}

struct error *account_start_call(struct account *account, bool always_admitted)
{
    size_t limit = BOUND_CALLS_PER_USER + (always_admitted ? BOUND_RELIEF_CALLS_PER_USER : 0);
    size_t total = open_to(account->calls, BOUND_CALLS);

    if (account->accounts->closed && !always_admitted)
        return error_new(ERROR_CAPACITY, "the daemon is stopping: connect again once it is back");
    if (account->calls >= limit)
        return at_limit("this user", limit, "calls in flight",
                        "wait for some to end, or cancel them");
    if (account->accounts->calls >= total && !always_admitted)
        return at_limit("the daemon", total, "calls in flight", "try again later");
    account->calls++;
    account->accounts->calls++;
    return NULL;
}

void account_end_call(struct account *account)
{
    account->calls--;
    account->accounts->calls--;
}

bool account_has_time(struct account *account, struct timeval turn)
{
    if (timercmp(&account->turn, &turn, !=))
        account->spent = 0;
    account->turn = turn;
    return account->spent < BOUND_TURN_SECONDS;
}

void account_spend(struct account *account, double seconds)
{
    account->spent += seconds;
}

void account_charge(struct account *account, size_t *charged, size_t size)
{
    account->bytes = account->bytes - *charged + size;
    account->accounts->bytes = account->accounts->bytes - *charged + size;
    *charged = size;
}

size_t account_bound(const struct account *account, size_t usual)
{
    return account->bytes < byte_share(account->accounts) / 2 ? usual : BOUND_ALLOWANCE;
}

struct error *account_check_room(const struct account *account, size_t size)
{
    uint64_t limit = byte_share(account->accounts);

    if (size <= BOUND_ALLOWANCE || account->bytes < limit)
        return NULL;
    return at_limit("this user", limit, "buffered bytes",
                    "read the answers that wait, and send fewer large requests at once");
}
