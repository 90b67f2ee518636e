#include "daemon/gateway/e2b/new_id.h"

#include <event2/util.h>
#include <gnutls/crypto.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ID_LENGTH 20
#define SHA256_SIZE 32

/* It starts with a letter, so that it cannot be taken for part of an address. */
static json_t *spell(const uint8_t *bytes)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz234567";
    char id[ID_LENGTH] = {'i'};

    for (size_t i = 1; i < ID_LENGTH; i++)
        id[i] = alphabet[bytes[i] % strlen(alphabet)];
    return json_stringn(id, ID_LENGTH);
}

json_t *new_id(void)
{
    uint8_t random[ID_LENGTH];

    evutil_secure_rng_get_bytes(random, sizeof(random));
    return spell(random);
}

json_t *new_id_from(const char *caller, const char *text)
{
    uint8_t digest[SHA256_SIZE];

    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, caller, strlen(caller), text, strlen(text), digest) < 0)
        abort();
    return spell(digest);
}
