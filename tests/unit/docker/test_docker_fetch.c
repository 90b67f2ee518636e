#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/backend/docker/image/fetch_log.h"
#include "daemon/backend/docker/image/pull_name.h"
#include "daemon/net/http.h"
#include "daemon/settings/image_name.h"

static void a_name_is_taken_apart(void **state)
{
    static const char *const cases[][4] = {
        {"python", "docker.io", "python", "latest"},
        {"local/a:3.12", "docker.io", "local/a", "3.12"},
        {"localhost/a", "localhost", "localhost/a", "latest"},
        {"host:5000/a/b", "host:5000", "host:5000/a/b", "latest"},
        {"example.org/a:1@sha256:ff", "example.org", "example.org/a", "sha256:ff"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *registry = image_name_registry(cases[i][0]);
        AUTO_FREE char *repository = image_name_repository(cases[i][0]);
        AUTO_FREE char *version = image_name_version(cases[i][0]);

        assert_string_equal(registry, cases[i][1]);
        assert_string_equal(repository, cases[i][2]);
        assert_string_equal(version, cases[i][3]);
        assert_true(pull_name_is_pullable(cases[i][0]));
    }
}

static void add(struct fetch_log *log, json_t *line, double now)
{
    fetch_log_add(log, line, now);
    json_decref(line);
}

static void counts_of_bytes_are_thinned_and_colours_dropped(void **state)
{
    static const char expected[] = "a1: Downloading 0.0 of 3.0 MiB\n"
                                   "a1: Downloading 2.0 of 3.0 MiB\n"
                                   "a1: Pull complete\nred\n";
    struct fetch_log *log = fetch_log_new();

    (void)state;
    for (int i = 0; i < 12; i++)
        add(log,
            json_pack("{ss ss s{si si}}", "id", "a1", "status", "Downloading", "progressDetail",
                      "current", i << 18, "total", 3 << 20),
            i / 4.0);
    add(log, json_pack("{ss ss s{}}", "id", "a1", "status", "Pull complete", "progressDetail"), 3);
    add(log, json_pack("{ss}", "stream", "\033[91mred\n\033[0m\033["), 3);
    add(log, json_null(), 3);
    assert_int_equal(fetch_log_text(log).size, strlen(expected));
    assert_memory_equal(fetch_log_text(log).data, expected, strlen(expected));
    assert_null(fetch_log_failure(log));
    fetch_log_free(log);
}

static void a_flood_is_cut_but_its_end_is_kept(void **state)
{
    struct fetch_log *log = fetch_log_new();
    AUTO_FREE char *flood = xasprintf("%*s", FETCH_LOG_MAX_TEXT / 2, "x");

    (void)state;
    for (int i = 0; i < 3; i++)
        fetch_log_say(log, flood);
    fetch_log_say(log, "the cause\n\nRemoving intermediate container 1\n ---> 2");

    AUTO_FREE char *last = fetch_log_last_words(log);
    AUTO_FREE char *tail = fetch_log_tail(log);
    struct bytes text = fetch_log_text(log);

    assert_string_equal(last, "the cause");
    assert_int_equal(strlen(tail), FETCH_LOG_MAX_TAIL);
    assert_true(text.size <= FETCH_LOG_MAX_TEXT);
    assert_non_null(memmem(text.data, text.size, "left out", strlen("left out")));
    fetch_log_free(log);
}

static void on_reply(void *context, const struct http_reply *reply)
{
    *(bool *)context = reply->stalled && reply->failure;
}

static void a_silent_engine_is_given_up_on(void **state)
{
    char folder[] = "/tmp/sandboxd-XXXXXX";
    AUTO_FREE char *path = xasprintf("%s/socket", mkdtemp(folder));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct event_base *base = event_base_new();
    struct http *http = http_new(base, "http://engine", path);
    bool stalled = false;

    (void)state;
    memcpy(address.sun_path, path, strlen(path));
    assert_true(listener >= 0 &&
                bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
                listen(listener, 1) == 0);
    http_send(http, &(struct http_request){"POST", "/", .timeout = 60, .silence = 1},
              &(struct http_handler){.done = on_reply}, &stalled);
    event_base_dispatch(base);
    http_free(http);
    event_base_free(base);
    unlink(path);
    rmdir(folder);
    assert_true(stalled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_taken_apart),
        cmocka_unit_test(counts_of_bytes_are_thinned_and_colours_dropped),
        cmocka_unit_test(a_flood_is_cut_but_its_end_is_kept),
        cmocka_unit_test(a_silent_engine_is_given_up_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
