/* A response from a sandbox's port: one head at most, and never more body than that declares. */
#include "daemon/gateway/e2b/ports/response_reader.h"
#include "tests/fuzz/harness.h"

struct seen {
    unsigned status;
    uint64_t size;
    uint64_t body_size;
};

static void on_head(void *context, unsigned status, uint64_t size, struct bytes headers)
{
    struct seen *seen = context;

    REQUIRE(seen->status == 0 && (status == 101 || (status >= 200 && status <= 999)));
    while (headers.size > 0)
        REQUIRE(bytes_take_string(&headers));
    *seen = (struct seen){status, size};
}

static void on_body(void *context, struct bytes bytes)
{
    struct seen *seen = context;

    seen->body_size += bytes.size;
    REQUIRE(seen->status >= 200 && seen->body_size <= seen->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct response_handler handler = {on_head, on_body};
    struct seen seen = {0};
    struct response_reader *reader = response_reader_new(false, &handler, &seen);
    struct pieces pieces = harness_cut((struct bytes){data, size});

    for (struct bytes piece; harness_next_piece(&pieces, &piece);)
        REQUIRE(response_reader_feed(reader, &piece) != RESPONSE_UNFINISHED || piece.size == 0);

    enum response_state state = response_reader_end(reader);
    REQUIRE(state != RESPONSE_UNFINISHED && (state == RESPONSE_UPGRADED) == (seen.status == 101));
    if (state == RESPONSE_FINISHED && seen.status != 204 && seen.status != 304)
        REQUIRE(seen.status && (seen.size == RESPONSE_UNKNOWN_SIZE || seen.size == seen.body_size));
    response_reader_free(reader);
    return 0;
}
