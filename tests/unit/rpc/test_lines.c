#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "daemon/rpc/message/lines.h"
#include "protocol/memory.h"

#define LIMIT 4

/* Notes each line with `|` after it, and `!` for one that is too long. */
static void collect(struct lines *lines, struct buffer *seen)
{
    struct bytes line;
    enum lines_result result;

    while ((result = lines_next(lines, &line)) != LINES_NONE) {
        if (result == LINES_LINE)
            buffer_append(seen, line.data, line.size);
        buffer_append(seen, result == LINES_LINE ? "|" : "!", 1);
    }
    assert_in_range(lines_size(lines), 0, LIMIT + 1);
}

static char *split(const char *text, size_t read_size)
{
    struct lines *lines = lines_new(LIMIT);
    struct bytes rest = {(const uint8_t *)text, strlen(text)};
    struct buffer seen = {0};

    while (rest.size > 0) {
        struct bytes piece = bytes_take(&rest, read_size);
        size_t room;

        memcpy(lines_reserve(lines, &room), piece.data, piece.size);
        lines_commit(lines, piece.size);
        collect(lines, &seen);
    }
    lines_end(lines);
    collect(lines, &seen);
    lines_free(lines);
    buffer_append(&seen, "", 1);
    return (char *)seen.data;
}

static void lines_are_the_same_however_the_reads_fall(void **state)
{
    static const char *const cases[][2] = {
        {"a\nbc\n", "a|bc|"},
        {"\n\r\nabcd\r\n", "||abcd|"},
        {"a\nlast", "a|last|"},
        {"abcde\nx\n", "!x|"},
        {"a\nmuch too long\nand again\nx", "a|!!x|"},
        {"too long and never ended", "!"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t size = 1; size <= strlen(cases[i][0]); size++) {
            AUTO_FREE char *seen = split(cases[i][0], size);

            assert_string_equal(seen, cases[i][1]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_the_same_however_the_reads_fall),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
