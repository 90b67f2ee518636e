#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <string.h>

#include "daemon/backend/docker/api/engine_features.h"
#include "daemon/backend/docker/api/reply.h"
#include "daemon/net/json_lines.h"

static struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static void lines_come_out_whole_however_they_arrive(void **state)
{
    json_auto_t *expected = json_pack("[{s:i}, n, {s:i}]", "a", 1, "b", 2);
    const struct bytes whole = bytes_of("{\"a\":1}\r\n\nnonsense\n{\"b\":2}\n{\"c\":");

    (void)state;
    for (size_t step = 1; step <= whole.size; step++) {
        json_auto_t *values = json_array();
        struct json_lines lines = {0};

        for (struct bytes rest = whole; rest.size > 0;) {
            struct bytes piece = bytes_take(&rest, step);
            json_t *value;

            buffer_append(&lines.text, piece.data, piece.size);
            while ((value = json_lines_next(&lines)))
                json_array_append_new(values, value);
        }
        assert_true(json_equal(values, expected));
        assert_int_equal(lines.text.size, strlen("{\"c\":"));
        buffer_clear(&lines.text);
    }
}

static void a_refusal_is_in_the_engines_own_words(void **state)
{
    static const struct {
        int status;
        const char *body;
        const char *message;
    } cases[] = {
        {500, "{\"message\":\"No space left.\"}\n", "the engine refused: No space left"},
        {409, "plain words\r\n", "the engine refused: plain words"},
        {502, "", "the engine refused with HTTP status 502"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ERROR struct error *error = reply_refusal(cases[i].status, bytes_of(cases[i].body));

        assert_int_equal(error->kind, ERROR_ENGINE_ERROR);
        assert_string_equal(error->message, cases[i].message);
    }
    assert_null(reply_refusal(204, bytes_of("")));
    assert_null(reply_refusal(304, bytes_of("")));
}

static void the_reply_to_an_attach_keeps_what_follows_its_head(void **state)
{
    static const struct {
        const char *reply;
        int status;
        const char *rest; /* NULL while more must come */
    } cases[] = {
        {"HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\nearly", 101, "early"},
        {"HTTP/1.0 200 OK\r\n\r\n", 200, ""},
        {"HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r", 0, NULL},
        {"HTTP/1.1 404 Not Found\r\ncontent-length: 4\r\n\r\ngo", 0, NULL},
        {"HTTP/1.1 404 Not Found\r\ncontent-length: 4\r\n\r\ngone", 404, "gone"},
        {"HTTP/1.1 409 Conflict\r\n\r\npaused", 409, "paused"},
        {"HTTP/1.\r\n\r\n", 0, ""},
        {"SSH-2.0-OpenSSH\r\n\r\n", 0, ""},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply_head head;

        assert_int_equal(reply_split_head(bytes_of(cases[i].reply), &head), cases[i].rest != NULL);
        if (cases[i].rest) {
            assert_int_equal(head.status, cases[i].status);
            assert_string_equal((const char *)head.rest.data, cases[i].rest);
        }
    }
}

static void the_version_chosen_is_one_that_the_engine_accepts(void **state)
{
    static const struct {
        const char *oldest, *newest;
        const char *chosen; /* NULL is an error */
    } cases[] = {
        {"1.24", "1.41", "1.41"}, {"1.44", "1.52", "1.44"},
        {"1.24", "1.51", "1.44"}, {"1.50", "1.100", "1.50"},
        {"", "1.40", "1.40"},     {"1.12", "1.9", NULL},
        {"", "", NULL},           {"", "1.41\r\nX: y", NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *version = json_pack("{s:s, s:s}", "MinAPIVersion", cases[i].oldest,
                                         "ApiVersion", cases[i].newest);
        struct engine_features features = {0};
        AUTO_ERROR struct error *error = engine_features_read_version(&features, version);

        assert_int_equal(error == NULL, cases[i].chosen != NULL);
        if (cases[i].chosen)
            assert_string_equal(features.api_version, cases[i].chosen);
        engine_features_clear(&features);
    }
}

static void seccomp_counts_only_with_a_profile(void **state)
{
    static const struct {
        const char *option;
        bool lacks;
    } cases[] = {
        {"name=seccomp,profile=builtin", false},
        {"name=seccomp,profile=unconfined", true},
        {"name=apparmor", true},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *info = json_pack("{s:[s]}", "SecurityOptions", cases[i].option);
        struct engine_features features = {0};

        assert_null(engine_features_read_info(&features, info));
        assert_int_equal(features.lacks_seccomp, cases[i].lacks);
        engine_features_clear(&features);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_come_out_whole_however_they_arrive),
        cmocka_unit_test(a_refusal_is_in_the_engines_own_words),
        cmocka_unit_test(the_reply_to_an_attach_keeps_what_follows_its_head),
        cmocka_unit_test(the_version_chosen_is_one_that_the_engine_accepts),
        cmocka_unit_test(seccomp_counts_only_with_a_profile),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
