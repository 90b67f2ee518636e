#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/rpc/socket_file.h"

static void assert_refused(const char *path, const char *words)
{
    int listener = -1;
    AUTO_ERROR struct error *error = socket_file_listen(path, &listener);

    assert_non_null(strstr(error ? error->message : "", words));
}

static void only_a_socket_that_nobody_serves_is_replaced(void **state)
{
    char folder[] = "/tmp/sandboxd-test-XXXXXX";
    AUTO_FREE char *inner = xasprintf("%s/run", mkdtemp(folder));
    AUTO_FREE char *path = xasprintf("%s/socket", inner);
    struct stat status;
    int listener;

    (void)state;
    assert_null(socket_file_listen(path, &listener));
    assert_refused(path, "in use");
    close(listener);
    assert_null(socket_file_listen(path, &listener));
    close(listener);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode, S_IFSOCK | 0660);
    unlink(path);
    close(creat(path, 0600));
    assert_refused(path, "not a socket");
    assert_int_equal(unlink(path), 0);
    rmdir(inner);
    rmdir(folder);
}

static void a_path_too_long_for_a_socket_is_refused(void **state)
{
    AUTO_FREE char *path = xasprintf("/tmp/%0200d", 0);

    (void)state;
    assert_refused(path, "1 to 107 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_socket_that_nobody_serves_is_replaced),
        cmocka_unit_test(a_path_too_long_for_a_socket_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
