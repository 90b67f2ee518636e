#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/guest/worker/files/path.h"
#include "protocol/memory.h"
#include "protocol/message.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

static int enter_new_folder(void **state)
{
    char name[] = "/tmp/sandboxd-test-XXXXXX";

    return mkdtemp(name) && (*state = realpath(name, NULL)) ? chdir(name) : -1;
}

static int remove_folder(void **state)
{
    AUTO_FREE char *folder = *state;

    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void a_path_starts_at_the_workdir_or_the_home(void **state)
{
    /* The request's path, as that of a file, and as that of a folder. */
    static const char *const cases[][3] = {
        {NULL, "/work/", "/work"},
        {"a", "/work/a", "/work/a"},
        {"./a//b/.", "/work/a/b/", "/work/a/b"},
        {"~", "/home/me", "/home/me"},
        {"~/a/", "/home/me/a/", "/home/me/a"},
        {"~other", "/work/~other", "/work/~other"},
        {"//", "/", "/"},
        {"/../a", "/a", "/a"},
        {"/dev/null/x/../a", "/dev/null/x/../a", "/dev/null/x/../a"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer request = {0};

        message_put_string(&request, FIELD_WORKDIR, "/work");
        message_put_string(&request, FIELD_HOME, "/home/me");
        message_put_string(&request, FIELD_PATH, cases[i][0]);
        AUTO_FREE char *file = path_in_request(buffer_bytes(&request), FIELD_PATH);
        AUTO_FREE char *folder = path_of_folder_in_request(buffer_bytes(&request), FIELD_PATH);
        assert_string_equal(file, cases[i][1]);
        assert_string_equal(folder, cases[i][2]);
    }
}

static void dots_after_a_link_lead_to_the_parent_of_its_target(void **state)
{
    AUTO_FREE char *file = xasprintf("%s/a/b/file", (char *)*state);
    AUTO_FREE char *expected = xasprintf("%s/a/c", (char *)*state);

    assert_true(path_make_parents(file));
    assert_int_equal(symlink("a/b", "link"), 0);
    AUTO_FREE char *path = path_resolve_folder("link/../c", *state, "/");
    assert_string_equal(path, expected);
}

static void a_link_is_followed_to_a_missing_file_but_not_round_a_loop(void **state)
{
    AUTO_FREE char *first = xasprintf("%s/first", (char *)*state);
    AUTO_FREE char *last = xasprintf("%s/last", (char *)*state);

    assert_int_equal(symlink("second", "first"), 0);
    assert_int_equal(symlink(last, "second"), 0);
    AUTO_FREE char *target = path_follow_links(first);
    assert_string_equal(target, last);

    assert_int_equal(symlink("first", "last"), 0);
    assert_null(path_follow_links(first));
    assert_int_equal(errno, ELOOP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_starts_at_the_workdir_or_the_home),
        cmocka_unit_test(dots_after_a_link_lead_to_the_parent_of_its_target),
        cmocka_unit_test(a_link_is_followed_to_a_missing_file_but_not_round_a_loop),
    };

    return cmocka_run_group_tests(tests, enter_new_folder, remove_folder);
}
