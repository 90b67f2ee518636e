/*
 * Every key that is in force. It owns them and their records, and ends each when it is deleted or
 * expires, and a task's key also with its sandbox or with the key that made it.
 *
 * A pointer to a key is good until the loop next runs, or while something is tied to it.
 */
#pragma once

#include "daemon/policy/access_key.h"
#include "daemon/sandbox/pool.h"

#define KEYRING_MAX_NAMED_KEYS 4096
#define KEYRING_MAX_KEYS_PER_SANDBOX 128

struct keyring;

/* Loads the keys from the state directory of `pool`, which must outlive it. */
struct error *keyring_new(struct event_base *base, struct pool *pool, struct keyring **made)
    MUST_USE;

/* Leaves the records as they are. No connection may be tied to a key. Accepts NULL. */
void keyring_free(struct keyring *keyring);

/*
 * Takes what `key` holds, even if it fails. Its record reaches the disk with store_sync(). A
 * sandbox that has all the keys it may have loses the one that it needs least.
 */
struct error *keyring_add(struct keyring *keyring, struct access_key *key,
                          struct access_key **added) MUST_USE;

void keyring_delete(struct access_key *key);

/* NULL if there is none. */
struct access_key *keyring_find(const struct keyring *keyring, const char *id);

/* The key that has this secret, or NULL. This counts as a use. */
struct access_key *keyring_use(struct keyring *keyring, const char *secret);

/* In no order. */
void keyring_each(const struct keyring *keyring,
                  void (*visit)(void *context, const struct access_key *key), void *context);
