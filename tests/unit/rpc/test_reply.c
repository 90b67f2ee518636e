#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "daemon/rpc/message/reply.h"

static char *result_with_field(const json_t *result, struct bytes value, bool base64)
{
    struct evbuffer *out = evbuffer_new();
    struct evbuffer *fields = evbuffer_new();
    AUTO_FREE char *printed = reply_print(result);

    reply_field(fields, "data", value, base64);
    reply_result(out, "1e3", printed, fields);

    char *text = xstrndup((char *)evbuffer_pullup(out, -1), evbuffer_get_length(out));

    evbuffer_free(fields);
    evbuffer_free(out);
    return text;
}

static void a_result_has_its_id_as_sent_brief_reals_and_its_bytes(void **state)
{
    json_auto_t *result = json_pack("{s:f}", "elapsed", 0.1);
    struct bytes value = {(const uint8_t *)"a\xff\0b", 4};
    AUTO_FREE char *text = result_with_field(result, value, false);
    AUTO_FREE char *exact = result_with_field(result, value, true);

    (void)state;
    assert_string_equal(text, "{\"jsonrpc\":\"2.0\",\"id\":1e3,\"result\":"
                              "{\"elapsed\":0.1,\"data\":\"a\xef\xbf\xbd\\u0000b\"}}");
    assert_non_null(strstr(exact, "\"data\":\"Yf8AYg==\""));
}

static void long_text_reads_back_whole_through_a_parser(void **state)
{
    AUTO_BUFFER struct buffer value = {0};
    json_auto_t *empty = json_object();

    (void)state;
    for (int i = 0; i < 20000; i++) {
        buffer_append(&value, "😀€é and a run of plain letters", i % 3 ? 9 : 36);
        buffer_append(&value, &(char){(char)(i % 128)}, 1);
    }

    AUTO_FREE char *text = result_with_field(empty, buffer_bytes(&value), false);
    json_auto_t *answer = json_loads(text, JSON_ALLOW_NUL, NULL);
    const json_t *data = json_object_get(json_object_get(answer, "result"), "data");

    assert_int_equal(json_string_length(data), value.size);
    assert_memory_equal(json_string_value(data), value.data, value.size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_has_its_id_as_sent_brief_reals_and_its_bytes),
        cmocka_unit_test(long_text_reads_back_whole_through_a_parser),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
