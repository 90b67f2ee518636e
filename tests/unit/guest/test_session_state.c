#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/guest/ipc/session_state.h"
#include "protocol/memory.h"

static const char saved[] = "noise\0/work\n\0declare -x A\n\0B=1 \0f() { :; }";

static void the_four_parts_follow_whatever_the_command_wrote(void **state)
{
    struct session_state parts;

    (void)state;
    assert_true(session_state_parse((struct bytes){(const uint8_t *)saved, sizeof(saved)}, &parts));
    assert_string_equal(parts.folder, "/work\n");
    assert_string_equal(parts.declarations, "declare -x A\n");
    assert_string_equal(parts.lent, "B=1 ");
    assert_string_equal(parts.definitions, "f() { :; }");
}

static void a_state_that_is_cut_short_or_has_more_is_refused(void **state)
{
    AUTO_BUFFER struct buffer text = {0};
    struct session_state parts;

    (void)state;
    buffer_append(&text, saved, sizeof(saved));
    buffer_append(&text, "x", 2);
    for (size_t size = 0; size <= text.size; size++)
        assert_int_equal(session_state_parse((struct bytes){text.data, size}, &parts),
                         size == sizeof(saved));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_four_parts_follow_whatever_the_command_wrote),
        cmocka_unit_test(a_state_that_is_cut_short_or_has_more_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
