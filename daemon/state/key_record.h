/* A key as the state directory holds it: with the hash of its secret, never the secret. */
#pragma once

#include "daemon/policy/access_key.h"

json_t *key_record_to_json(const struct access_key *key);

/* `key` starts as zeros. Clear it even after an error. */
struct error *key_record_from_json(json_t *record, struct access_key *key) MUST_USE;
