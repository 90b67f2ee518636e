/* What each user holds of the server, counted against bounds.h. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#include "daemon/rpc/server.h"
#include "protocol/error.h"

struct accounts;
struct account;

/* The bound on connections follows the limit on descriptors, as it is now. */
struct accounts *accounts_new(uint64_t max_request_size);

/* Every connection must have been counted out. */
void accounts_free(struct accounts *accounts);

/* From now on, only calls that are `always_admitted` are. */
void accounts_close(struct accounts *accounts);

struct server_load accounts_load(const struct accounts *accounts);

/* A new object of the bounds by name. */
json_t *accounts_limits(const struct accounts *accounts);

/* Counts a connection, or returns `capacity`. `*account` is valid until it is counted out. */
struct error *account_connect(struct accounts *accounts, uid_t uid, struct account **account)
    MUST_USE;
void account_disconnect(struct account *account);

/* Counts a call, or returns `capacity`. */
struct error *account_start_call(struct account *account, bool always_admitted) MUST_USE;
void account_end_call(struct account *account);

/* Whether the user may have more of the loop's turn that began at `turn`. */
bool account_has_time(struct account *account, struct timeval turn);
void account_spend(struct account *account, double seconds);

/* One holder now has `size` bytes. `*charged` is its record of what it last said, 0 at first. */
void account_charge(struct account *account, size_t *charged, size_t size);

/* A connection's bound on bytes: `usual`, or less while its user holds much. */
size_t account_bound(const struct account *account, size_t usual);

/* `capacity` if the user holds too much to be given `size` more bytes, or NULL. */
struct error *account_check_room(const struct account *account, size_t size) MUST_USE;
