#include "daemon/policy/access_key.h"

#include <event2/util.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/timer.h"

#define PREFIX "sbx_"
/* E2B's SDKs refuse a key that starts otherwise. */
#define E2B_PREFIX "e2b_"
#define SECRET_SIZE ((size_t)24)
#define SECRET_DIGITS (2 * SECRET_SIZE)

static bool is_hexadecimal(const char *text, size_t length)
{
    return strspn(text, "0123456789abcdef") == length && !text[length];
}

/* The digits are random, so a slow or salted hash would add nothing. */
static void hash_digits(struct access_key *key, const char *digits)
{
    SHA256Data((const uint8_t *)digits, SECRET_DIGITS, key->hash);
    memcpy(key->id, key->hash, ACCESS_KEY_ID_LENGTH);
}

char *access_key_make_secret(struct access_key *key)
{
    uint8_t random[SECRET_SIZE];
    char digits[SECRET_DIGITS + 1];

    evutil_secure_rng_get_bytes(random, sizeof(random));
    for (size_t i = 0; i < sizeof(random); i++)
        snprintf(digits + 2 * i, 3, "%02x", random[i]);
    hash_digits(key, digits);
    return xasprintf(PREFIX "%s", digits);
}

bool access_key_set_secret(struct access_key *key, const char *secret)
{
    size_t length = strlen(PREFIX);

    if ((strncmp(secret, PREFIX, length) != 0 && strncmp(secret, E2B_PREFIX, length) != 0) ||
        strlen(secret + length) != SECRET_DIGITS)
        return false;
    hash_digits(key, secret + length);
    return true;
}

bool access_key_set_hash(struct access_key *key, const char *hash)
{
    if (!is_hexadecimal(hash, ACCESS_KEY_HASH_LENGTH))
        return false;
    memcpy(key->hash, hash, ACCESS_KEY_HASH_LENGTH);
    memcpy(key->id, hash, ACCESS_KEY_ID_LENGTH);
    return true;
}

bool access_key_same_hash(const struct access_key *one, const struct access_key *other)
{
    volatile unsigned difference = 0;

    for (size_t i = 0; i < ACCESS_KEY_HASH_LENGTH; i++)
        difference |= (unsigned)(one->hash[i] ^ other->hash[i]);
    return difference == 0;
}

bool access_key_has_expired(const struct access_key *key)
{
    return key->expires_at > 0 && key->expires_at <= timer_wall_clock();
}

void access_key_clear(struct access_key *key)
{
    caller_unref(key->caller);
    free(key->task_id);
    free(key->maker);
    *key = (struct access_key){0};
}
