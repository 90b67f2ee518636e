/* The engine's streams of JSON: any split gives the same values. */
#include "daemon/net/json_lines.h"
#include "tests/fuzz/harness.h"

static void read_values(struct json_lines *lines, struct bytes input, json_t *values)
{
    buffer_append(&lines->text, input.data, input.size);
    for (json_t *value; (value = json_lines_next(lines));)
        json_array_append_new(values, value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pieces pieces = harness_cut((struct bytes){data, size});
    struct json_lines whole = {0}, split = {0};
    json_auto_t *from_whole = xcheck(json_array());
    json_auto_t *from_split = xcheck(json_array());
    size_t ended = size;

    read_values(&whole, (struct bytes){data, size}, from_whole);
    for (struct bytes piece; harness_next_piece(&pieces, &piece);)
        read_values(&split, piece, from_split);
    REQUIRE(json_equal(from_whole, from_split));

    while (ended > 0 && data[ended - 1] != '\n')
        ended--;
    REQUIRE(
        harness_same_bytes(buffer_bytes(&split.text), (struct bytes){data + ended, size - ended}));
    buffer_clear(&whole.text);
    buffer_clear(&split.text);
    return 0;
}
