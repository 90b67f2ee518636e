#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "daemon/guest/worker/exec/declaration.h"
#include "protocol/memory.h"

static struct bytes text_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static void a_declaration_ends_at_the_first_newline_outside_quotes(void **state)
{
    static const char *const lines[] = {
        "declare -x A\n",
        "declare -- A=\"one\"\n",
        "declare -x A=\"one\ndeclare -x B=two\"\n",
        "declare -x A=\"quote \\\" and\nmore\"\n",
        "declare -x A=\"it's\"\n",
        "declare -x A=$'it\\'s\\n'\n",
        "declare -a A=([0]=\"x\n\" [1]='\\')\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        AUTO_FREE char *text = xasprintf("%sdeclare -i NEXT=\"1\"\n", lines[i]);
        const char *cursor = text;
        struct declaration found;

        assert_true(declaration_next(&cursor, &found));
        assert_true(bytes_equal(found.name, text_of("A")));
        assert_true(bytes_equal(found.line, text_of(lines[i])));
        assert_true(declaration_next(&cursor, &found));
        assert_true(bytes_equal(found.name, text_of("NEXT")));
        assert_false(declaration_next(&cursor, &found));
    }
}

static void text_that_is_cut_short_is_not_read_past_its_end(void **state)
{
    static const char whole[] = "declare -a A=(\"x\\\"\" $'y\\'' 'z' \\w)\n";

    (void)state;
    for (size_t size = strlen("declare -"); size < sizeof(whole); size++) {
        AUTO_FREE char *text = xstrndup(whole, size);
        const char *cursor = text;
        struct declaration found;

        assert_true(declaration_next(&cursor, &found));
        assert_ptr_equal(cursor, text + size);
    }
}

static void a_session_carries_only_names_that_the_shell_does_not_maintain(void **state)
{
    static const char *const carried[] = {"PATH", "_x", "BASH_ENV", "UID2", "OLDPWD"};
    static const char *const dropped[] = {"", "1A", "A-B", "_", "PWD", "BASH", "__sandboxd_save"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(carried); i++)
        assert_true(declaration_is_carried(text_of(carried[i])));
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        assert_false(declaration_is_carried(text_of(dropped[i])));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_declaration_ends_at_the_first_newline_outside_quotes),
        cmocka_unit_test(text_that_is_cut_short_is_not_read_past_its_end),
        cmocka_unit_test(a_session_carries_only_names_that_the_shell_does_not_maintain),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
