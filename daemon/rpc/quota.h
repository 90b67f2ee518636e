/* Counts each caller's connections, calls and buffered bytes, and enforces the limits in bounds.h.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "daemon/policy/caller.h"
#include "daemon/rpc/server.h"
#include "protocol/error.h"

struct quotas;
struct quota; /* one connection's part of its caller's account */

/* The bound on connections follows the limit on descriptors, as it is now. */
struct quotas *quotas_new(uint64_t max_request_size);

/* Every connection must have been counted out. */
void quotas_free(struct quotas *quotas);

/* From now on, only calls that are `always_admitted` are. */
void quotas_close(struct quotas *quotas);

struct server_load quotas_load(const struct quotas *quotas);

/* A new object of the bounds by name. */
json_t *quotas_limits(const struct quotas *quotas);

/* Counts a connection, or returns `capacity`. `*quota` is valid until it is counted out. */
struct error *quota_connect(struct quotas *quotas, const struct caller *caller,
                            struct quota **quota) MUST_USE;
void quota_disconnect(struct quota *quota);

/* Counts the connection, and all that it holds, for another caller; or returns `capacity`. */
struct error *quota_move(struct quota *quota, const struct caller *caller) MUST_USE;

/* The same, for an account that all connections without rights share. */
void quota_disown(struct quota *quota);

/* Counts a call, or returns `capacity`. */
struct error *quota_start_call(struct quota *quota, bool always_admitted) MUST_USE;
void quota_end_call(struct quota *quota);

/* Whether the user may have more of the loop's turn that began at `turn`. */
bool quota_has_time(struct quota *quota, struct timeval turn);
void quota_spend(struct quota *quota, double seconds);

/* One holder now has `size` bytes. `*charged` is its record of what it last said, 0 at first. */
void quota_charge(struct quota *quota, size_t *charged, size_t size);

/* A connection's bound on bytes: `usual`, or less while its user holds much. */
size_t quota_bound(const struct quota *quota, size_t usual);

/* `capacity` if the user holds too much to be given `size` more bytes, or NULL. */
struct error *quota_check_room(const struct quota *quota, size_t size) MUST_USE;
