/* What a key lets its holder be, and the hash by which its secret is known again. */
#pragma once

#include <sha2.h>

#include "daemon/base/tie.h"
#include "daemon/policy/caller.h"

/* In hexadecimal digits. A key's id is the start of its hash. */
#define ACCESS_KEY_HASH_LENGTH (SHA256_DIGEST_STRING_LENGTH - 1)
#define ACCESS_KEY_ID_LENGTH 16

struct access_key {
    char id[ACCESS_KEY_ID_LENGTH + 1];
    char hash[ACCESS_KEY_HASH_LENGTH + 1];
    const struct caller *caller;
    char *task_id; /* the only task that it reaches, or NULL */
    char *maker;   /* the id of the key that it ends with, or NULL */
    double created_at;
    double expires_at;       /* 0 is never */
    struct ties connections; /* that have authenticated with it */
};

/* Gives `key` the id and the hash of a new secret, which the caller frees. */
char *access_key_make_secret(struct access_key *key);

/* Sets the id and the hash alone. False if the text has another form. */
bool access_key_set_secret(struct access_key *key, const char *secret);
bool access_key_set_hash(struct access_key *key, const char *hash);

/* Takes the same time wherever they differ. */
bool access_key_same_hash(const struct access_key *one, const struct access_key *other);

bool access_key_has_expired(const struct access_key *key);

/* Frees what it holds, and leaves it empty. It must have no connections. */
void access_key_clear(struct access_key *key);
