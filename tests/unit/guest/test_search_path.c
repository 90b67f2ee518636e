#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/guest/worker/exec/search_path.h"
#include "protocol/memory.h"

static void each_folder_is_tried_and_an_empty_one_is_the_working_directory(void **state)
{
    static const char *const expected[] = {"/a/ls", "ls", "b/ls", "ls"};
    const char *folders = "/a::b:";
    char path[PATH_MAX];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_true(search_path_next(&folders, "ls", path));
        assert_string_equal(path, expected[i]);
    }
    assert_false(search_path_next(&folders, "ls", path));
}

static void a_folder_is_skipped_only_if_the_path_would_not_fit(void **state)
{
    AUTO_FREE char *list = xasprintf("%0*d:%0*d", PATH_MAX - 3, 1, PATH_MAX - 4, 2);
    AUTO_FREE char *longest = xasprintf("%0*d/ls", PATH_MAX - 4, 2);
    const char *folders = list;
    char path[PATH_MAX];

    (void)state;
    assert_true(search_path_next(&folders, "ls", path));
    assert_string_equal(path, longest);
}

static void the_images_folders_go_between_the_users_own_and_the_systems(void **state)
{
    /* The login shell's, the image's, and the result. */
    static const char *const cases[][3] = {
        {"/me:/usr/bin:/late", "/venv:/usr/bin", "/me:/venv:/usr/bin:/late"},
        {"/usr/bin:/bin", "/venv:/bin", "/venv:/bin:/usr/bin"},
        {"/a::/a", "/a:", "/a"},
        {NULL, "/venv", "/venv"},
        {"/bin", NULL, "/bin"},
        {NULL, NULL, ""},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *merged = search_path_merge(cases[i][0], cases[i][1]);

        assert_string_equal(merged, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_folder_is_tried_and_an_empty_one_is_the_working_directory),
        cmocka_unit_test(a_folder_is_skipped_only_if_the_path_would_not_fit),
        cmocka_unit_test(the_images_folders_go_between_the_users_own_and_the_systems),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
