/*
 * The server's bounds. `status` reports them through quota.c, and docs/reference/limits.md lists
 * them.
 */
#pragma once

#include <stddef.h>

#define BOUND_CONNECTIONS 16384
#define BOUND_CONNECTIONS_PER_USER 2048
/* Past these, the one that lost its rights first is closed. */
#define BOUND_CONNECTIONS_WITHOUT_RIGHTS 256
#define BOUND_CALLS 16384
#define BOUND_CALLS_PER_USER 2048
/* Further calls that a user may have in flight, of methods that are `always_admitted`. */
#define BOUND_RELIEF_CALLS_PER_USER 2048

/* The last eighth of the connections, and of the calls, is for users who hold only a few. */
#define BOUND_RESERVE_FRACTION 8
#define BOUND_FEW 16

/* What each user is promised, which a low limit on descriptors takes away last. */
#define BOUND_PROMISED_CONNECTIONS 1024

/* How long the requests of one user may keep the loop, before it turns to all else. */
#define BOUND_TURN_SECONDS 0.02

#define BOUND_BATCH_SIZE 1024
#define BOUND_ID_SIZE 4096

/* A connection's unread bytes, past which its calls hold their streamed output back. */
#define BOUND_UNREAD_OUTPUT ((size_t)512 << 10)
/* A connection's unread answers, past which its requests wait. */
#define BOUND_UNREAD_ANSWERS ((size_t)8 << 20)
/* A connection's input that its calls have not taken, past which a request with more waits. */
#define BOUND_PENDING_INPUT ((size_t)32 << 20)

/*
 * All that the server holds for a user, unless `max_request_size` needs more. From half of it, the
 * two bounds above shrink to the allowance, which slows that user down. At all of it, what is
 * larger than the allowance is refused. Small calls outside a batch always work.
 */
#define BOUND_BYTES_PER_USER ((size_t)512 << 20)
#define BOUND_ALLOWANCE ((size_t)64 << 10)

/* Once it holds as much as this many users may, the bound for each falls to the lean one. */
#define BOUND_FULL_USERS 4
#define BOUND_LEAN_BYTES_PER_USER ((size_t)16 << 20)
