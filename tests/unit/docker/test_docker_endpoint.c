#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/backend/docker/api/endpoint.h"

#define AUTO_ENDPOINT __attribute__((cleanup(endpoint_clear)))

static int listen_at(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    memcpy(address.sun_path, path, strlen(path) + 1);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(listen(fd, 1), 0);
    return fd;
}

static void an_address_is_a_socket_or_plain_tcp(void **state)
{
    static const struct {
        const char *address;
        const char *authority; /* NULL is an error */
    } cases[] = {
        {"unix:///run/docker.sock", "localhost"},
        {"tcp://engine.example", "engine.example:2375"},
        {"tcp://127.0.0.1:80/", "127.0.0.1:80"},
        {"tcp://[::1]:9", "[::1]:9"},
        {"unix://", NULL},
        {"tcp://", NULL},
        {"tcp://host:port", NULL},
        {"tcp://host/path", NULL},
        {"tcp://user@host", NULL},
        {"tcp://host\r\nX: y", NULL},
        {"https://host:2376", NULL},
        {"ssh://host", NULL},
        {"/run/docker.sock", NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ENDPOINT struct endpoint endpoint;
        AUTO_ERROR struct error *error = endpoint_parse(cases[i].address, &endpoint);

        assert_int_equal(error == NULL, cases[i].authority != NULL);
        if (cases[i].authority)
            assert_string_equal(endpoint.authority, cases[i].authority);
    }
}

static void a_path_too_long_for_a_socket_is_refused(void **state)
{
    AUTO_FREE char *address = xasprintf("unix:///%0107d", 0);
    AUTO_ENDPOINT struct endpoint endpoint;
    AUTO_ERROR struct error *error = endpoint_parse(address, &endpoint);

    (void)state;
    assert_non_null(strstr(error->message, "107 bytes"));
}

static void the_configuration_wins_over_the_environment(void **state)
{
    AUTO_ENDPOINT struct endpoint configured = {0}, inherited = {0};

    (void)state;
    setenv("DOCKER_HOST", "unix:///inherited", 1);
    assert_null(endpoint_choose("unix:///configured", &configured));
    assert_null(endpoint_choose(NULL, &inherited));
    assert_string_equal(configured.socket_path, "/configured");
    assert_string_equal(inherited.socket_path, "/inherited");
}

static void a_wish_for_tls_is_not_answered_in_plain_text(void **state)
{
    AUTO_ENDPOINT struct endpoint endpoint;

    (void)state;
    setenv("DOCKER_TLS_VERIFY", "1", 1);

    AUTO_ERROR struct error *error = endpoint_choose("tcp://engine.example:2376", &endpoint);

    assert_int_equal(error->kind, ERROR_UNSUPPORTED);
}

static void a_search_is_repeated_until_it_finds_an_engine_and_then_keeps_it(void **state)
{
    char folder[] = "/tmp/sandboxd-test-XXXXXX";
    AUTO_FREE char *first = xasprintf("%s/first", mkdtemp(folder));
    AUTO_FREE char *second = xasprintf("%s/second", folder);
    AUTO_ENDPOINT struct endpoint endpoint = {.candidates = json_pack("[s, s]", first, second)};
    AUTO_ERROR struct error *none = endpoint_find(&endpoint);

    (void)state;
    assert_int_equal(none->kind, ERROR_ENGINE_UNAVAILABLE);
    assert_non_null(strstr(none->message, first));
    assert_non_null(strstr(none->message, second));

    close(listen_at(first));
    AUTO_CLOSE int engine = listen_at(second);
    assert_null(endpoint_find(&endpoint));
    assert_string_equal(endpoint.socket_path, second);

    unlink(first);
    unlink(second);
    memory_close_at(&engine);
    engine = listen_at(first);
    AUTO_ERROR struct error *gone = endpoint_find(&endpoint);
    assert_non_null(strstr(gone->message, second));

    unlink(first);
    rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_a_socket_or_plain_tcp),
        cmocka_unit_test(a_path_too_long_for_a_socket_is_refused),
        cmocka_unit_test(the_configuration_wins_over_the_environment),
        cmocka_unit_test(a_wish_for_tls_is_not_answered_in_plain_text),
        cmocka_unit_test(a_search_is_repeated_until_it_finds_an_engine_and_then_keeps_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
