#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <string.h>

#include "protocol/dockerignore.h"

static struct dockerignore *parse(const char *text)
{
    struct dockerignore *ignore = NULL;

    assert_null(
        dockerignore_parse("file", (struct bytes){(const uint8_t *)text, strlen(text)}, &ignore));
    return ignore;
}

static void rules_exclude_what_docker_excludes(void **state)
{
    static const struct {
        const char *rules;
        const char *excluded;
        const char *kept;
    } cases[] = {
        {"a", "a/b/c", "b/a"},
        {"a", "a", "ab"},
        {"/a/", "a/b", "b/a"},
        {"./a//b/../c", "a/c", "a/b"},
        {"*.log", ".log", "sub/a.log"},
        {"*/tmp*", "a/tmp1/b", "a/b/tmp"},
        {"**/*.log", "a.log", "a.logs"},
        {"**/x", "a/b/x/c", "a/bx"},
        {"**.log", "a/b.log", "a/blog"},
        {"a/**", "a/b/c", "a"},
        {"a/**/z", "a/z", "a/bz"},
        {"a?", "aü", "a/b"},
        {"[a-c][^0-9]", "bx", "b1"},
        {"[\\]x]", "]", "\\"},
        {"\\*", "*", "a"},
        {"a+(b)|{1}$", "a+(b)|{1}$", "aab"},
        {"*.md\n! README.md", "a.md", "README.md"},
        {"!a.md\n*.md", "a.md", "b"},
        {"*\n!/src\nsrc/*.o", "src/a.o", "src/a.c"},
        {"#a\n #b", "#b", "#a"},
        {".\n/\na", "a", "b"},
        {"\xef\xbb\xbf"
         "a \r\n\r\n\tb\r\n",
         "a", "c"},
        {"a\rb\r", "b", "c"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dockerignore *ignore = parse(cases[i].rules);

        if (!dockerignore_excludes(ignore, cases[i].excluded) ||
            dockerignore_excludes(ignore, cases[i].kept))
            fail_msg("wrong for `%s`", cases[i].rules);
        dockerignore_free(ignore);
    }
}

static void a_folder_is_entered_only_if_an_exception_could_lie_in_it(void **state)
{
    struct dockerignore *ignore = parse("*\n!a/b/keep\n!c/**/keep\n!d");

    (void)state;
    assert_true(dockerignore_may_include_below(ignore, "a"));
    assert_true(dockerignore_may_include_below(ignore, "a/b"));
    assert_true(dockerignore_may_include_below(ignore, "c/deep/er"));
    assert_false(dockerignore_may_include_below(ignore, "a/c"));
    assert_false(dockerignore_may_include_below(ignore, "data"));
    dockerignore_free(ignore);
}

static void a_mistake_is_named(void **state)
{
    static const struct {
        const char *text;
        size_t size;
        const char *words;
    } cases[] = {
        {"a\r\n!", 4, "line 2"}, {"[a", 2, "line 1"},          {"[]", 2, "line 1"},
        {"a\\", 2, "line 1"},    {"\xff\xfe*\0", 4, "UTF-16"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dockerignore *ignore = NULL;
        AUTO_ERROR struct error *error = dockerignore_parse(
            "file", (struct bytes){(const uint8_t *)cases[i].text, cases[i].size}, &ignore);

        assert_true(error && strstr(error->message, cases[i].words));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_exclude_what_docker_excludes),
        cmocka_unit_test(a_folder_is_entered_only_if_an_exception_could_lie_in_it),
        cmocka_unit_test(a_mistake_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
