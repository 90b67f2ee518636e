#include "tests/fuzz/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/utf8.h"

/* Knuth's generator for MMIX. */
#define MULTIPLIER UINT64_C(6364136223846793005)
#define INCREMENT UINT64_C(1442695040888963407)

#define MAX_HASHED_SIZE 4096
#define SMALL_PIECE_SIZE 8

/* jansson would seed its hash tables at random, and no two runs would be alike. */
__attribute__((constructor)) static void seed_jansson(void)
{
    json_object_seed(1);
}

void harness_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

struct pieces harness_cut(struct bytes whole)
{
    struct pieces pieces = {.rest = whole, .random = whole.size};

    for (size_t i = 0; i < whole.size && i < MAX_HASHED_SIZE; i++)
        pieces.random = pieces.random * MULTIPLIER + whole.data[i];
    return pieces;
}

bool harness_next_piece(struct pieces *pieces, struct bytes *piece)
{
    free(TAKE(pieces->copy));
    if (pieces->rest.size == 0)
        return false;
    pieces->random = pieces->random * MULTIPLIER + INCREMENT;

    size_t most = pieces->random >> 63 ? SMALL_PIECE_SIZE : pieces->rest.size;

    *piece = bytes_take(&pieces->rest, 1 + (pieces->random >> 32) % most);
    pieces->copy = memcpy(xmalloc(piece->size), piece->data, piece->size);
    piece->data = pieces->copy;
    return true;
}

bool harness_same_bytes(struct bytes one, struct bytes other)
{
    return one.size == other.size && (one.size == 0 || !memcmp(one.data, other.data, one.size));
}

struct bytes harness_string_bytes(const json_t *string)
{
    REQUIRE(json_is_string(string));
    return (struct bytes){(const uint8_t *)json_string_value(string), json_string_length(string)};
}

void harness_check_error(const struct error *error, enum error_kind kind)
{
    REQUIRE(error && error->kind == kind);

    size_t size = strlen(error->message);
    json_auto_t *sent = error_to_json(error);

    REQUIRE(size > 0 && utf8_valid_prefix((const uint8_t *)error->message, size) == size);
    REQUIRE(!strpbrk(error->message, "\r\n"));
    json_decref(harness_reload(sent));
}

json_t *harness_reload(const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);

    REQUIRE(text);

    json_t *loaded = json_loads(text, 0, NULL);

    REQUIRE(loaded);
    return loaded;
}
