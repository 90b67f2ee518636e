#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/worker/files/passwd.h"
#include "daemon/guest/worker/files/regular_file.h"
#include "protocol/memory.h"
#include "protocol/message.h"

static const char passwd[] = "#old:x:7:7::/old:/bin/sh\n"
                             "broken\n"
                             "minus:x:-1:1::/:\n"
                             "huge:x:4294967295:1::/:\n"
                             "ann:x:1000:100:Ann:/home/ann:/bin/bash\r\n"
                             "ann:x:1001:101::/second:/bin/sh\n"
                             "short:x:5:6";
static const char group[] = "users:x:100:ann\nstaff:x:50:bob,ann\r\nother:x:60:anna\n";

/* Stands in for the real one, so that the files are these and not the machine's. */
int regular_file_open(const char *path, int flags, struct stat *status)
{
    const char *text = strcmp(path, "/etc/passwd") == 0 ? passwd : group;
    int file = descriptor_in_memory((struct bytes){(const uint8_t *)text, strlen(text)});

    (void)flags;
    (void)status;
    assert_int_equal(lseek(file, 0, SEEK_SET), 0);
    return file;
}

static void a_user_is_resolved_as_docker_does(void **state)
{
    static const struct {
        const char *text;
        uid_t uid;
        const char *shell;
        size_t group_count;
        gid_t groups[2];
    } cases[] = {
        {"ann", 1000, "/bin/bash", 2, {100, 50}},
        {"1000", 1000, "/bin/bash", 2, {100, 50}},
        {"ann:", 1000, "/bin/bash", 2, {100, 50}},
        {"ann:other", 1000, "/bin/bash", 1, {60}},
        {"short", 5, "none", 1, {6}},
        {"7", 7, "none", 1, {0}},
        {"42:43", 42, "none", 1, {43}},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_USER struct user user = {0};
        AUTO_BUFFER struct buffer failure = {0};

        assert_true(passwd_resolve(cases[i].text, &user, &failure));
        assert_int_equal(user.uid, cases[i].uid);
        assert_int_equal(user.gid, cases[i].groups[0]);
        assert_string_equal(user.shell ? user.shell : "none", cases[i].shell);
        assert_int_equal(user.groups.size, cases[i].group_count * sizeof(gid_t));
        assert_memory_equal(user.groups.data, cases[i].groups, user.groups.size);
    }
}

static void a_name_with_no_valid_entry_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"nobody", "no user \"nobody\""},    {"#old", "no user \"#old\""},
        {"broken", "no user \"broken\""},    {"minus", "no user \"minus\""},
        {"huge", "no user \"huge\""},        {"4294967295", "no user \"4294967295\""},
        {"ann:wheel", "no group \"wheel\""},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_USER struct user user = {0};
        AUTO_BUFFER struct buffer failure = {0};

        assert_false(passwd_resolve(cases[i][0], &user, &failure));
        assert_non_null(strstr(message_string(buffer_bytes(&failure), FIELD_MESSAGE), cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_is_resolved_as_docker_does),
        cmocka_unit_test(a_name_with_no_valid_entry_is_refused_by_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
