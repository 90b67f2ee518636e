#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/rpc/message/params.h"
#include "daemon/rpc/message/request.h"

static const char *setting_at(size_t index)
{
    return index == 0 ? "network" : NULL;
}

static const struct param rows[] = {
    {"task_id", PARAM_NAME, .required = true},
    {"count", PARAM_COUNT},
    {"mode", PARAM_MODE},
    {"argv", PARAM_STRINGS},
    {"env", PARAM_VARIABLES},
    {"request", PARAM_REQUEST},
    {"data", PARAM_BYTES},
    {"stream_input", PARAM_BOOLEAN},
    PARAM_ENCODING,
    {0},
};

static const struct method method = {"example", rows, setting_at};

/* JSON with ' in place of ", which is easier to read in C. */
struct sample {
    char *text;
    struct token *tokens;
};

#define AUTO_SAMPLE __attribute__((cleanup(sample_clear)))

static void sample_clear(struct sample *sample)
{
    free(sample->text);
    free(sample->tokens);
}

static struct sample scan(const char *text)
{
    struct sample sample = {xstrdup(text)};

    for (char *quote = sample.text; (quote = strchr(quote, '\''));)
        *quote = '"';
    assert_null(scan_json((struct bytes){(uint8_t *)sample.text, strlen(text)}, &sample.tokens));
    return sample;
}

static void an_invalid_request_keeps_its_id_only_if_that_is_sure(void **state)
{
    static const struct {
        const char *json;
        bool valid;
        bool has_id;
    } cases[] = {
        {"{'jsonrpc':'2.0','method':'m'}", true, false},
        {"{'jsonrpc':'2.0','method':'m','\\u0069d':null,'params':null}", true, true},
        {"1", false, false},
        {"{'method':'m','id':1}", false, true},
        {"{'jsonrpc':2.0,'method':'m','id':1}", false, true},
        {"{'jsonrpc':'2.0','method':1,'id':1}", false, true},
        {"{'jsonrpc':'2.0','method':'m','id':1,'params':'a'}", false, true},
        {"{'jsonrpc':'2.0','method':'m','id':1,'param':{}}", false, true},
        {"{'jsonrpc':'2.0','method':'m','id':1,'params':{},'params':{}}", false, true},
        {"{'jsonrpc':'2.0','method':'m','id':1,'id':2}", false, false},
        {"{'jsonrpc':'2.0','method':'m','id':[]}", false, false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SAMPLE struct sample sample = scan(cases[i].json);
        struct request request;
        AUTO_ERROR struct error *error = request_parse(sample.tokens, &request);

        if (!error != cases[i].valid || !request.id == cases[i].has_id)
            fail_msg("misjudged %s", cases[i].json);
    }
}

static void ids_are_equal_by_value(void **state)
{
    static const struct {
        const char *pair;
        bool equal;
    } cases[] = {
        {"[1,1.0]", true},
        {"[1000,1e3]", true},
        {"[0.05,50E-3]", true},
        {"[0,-0.0]", true},
        {"['A','\\u0041']", true},
        {"[1,-1]", false},
        {"[1,10]", false},
        {"[1,'1']", false},
        {"[null,'null']", false},
        {"['a\\u0000b','a\\u0000c']", false},
        {"[100000000000000000000000000001,100000000000000000000000000002]", false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SAMPLE struct sample sample = scan(cases[i].pair);
        AUTO_FREE char *first = request_id_key(&sample.tokens[1]);
        AUTO_FREE char *second = request_id_key(&sample.tokens[2]);

        if ((strcmp(first, second) == 0) != cases[i].equal)
            fail_msg("misjudged %s", cases[i].pair);
    }
}

static void a_bad_parameter_is_named_with_its_remedy(void **state)
{
    static const char *const cases[][3] = {
        {"['a']", "params", "by name"},
        {"{'task_id':null}", "task_id", "needs"},
        {"{'task_id':''}", "task_id", "1 to 256"},
        {"{'task_id':'a\\u0000'}", "task_id", "NUL"},
        {"{'netwrok':'none'}", "netwrok", "mean `network`"},
        {"{'taskId':'a'}", "taskId", "mean `task_id`"},
        {"{'timeot':1}", "timeot", "mean `timeout`"},
        {"{'elephant':1}", "elephant", "rpc.discover"},
        {"{'network':null,'networ\\u006b':'bridge'}", "network", "twice"},
        {"{'env':{'A':'1','A':'2'}}", "env", "twice"},
        {"{'env':{'A=B':'1'}}", "env", "`=`"},
        {"{'network':['\\u0000']}", "network", "NUL"},
        {"{'argv':['a',1]}", "argv", "strings"},
        {"{'count':-1}", "count", "whole"},
        {"{'count':1.5}", "count", "whole"},
        {"{'count':99999999999999999999}", "count", "too large"},
        {"{'mode':755}", "mode", "octal"},
        {"{'mode':'10000'}", "mode", "octal"},
        {"{'timeout':'1'}", "timeout", "seconds"},
        {"{'encoding':'hex'}", "encoding", "\"utf-8\", \"base64\" or \"raw\""},
        {"{'request':{}}", "request", "id"},
        {"{'data':1}", "data", "string"},
        {"{'data':'','stream_input':true}", "stream_input", "`data`"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SAMPLE struct sample sample = scan(cases[i][0]);
        struct params params;
        AUTO_ERROR struct error *error = params_parse(&method, sample.tokens, &params);

        params_clear(&params);
        if (!error || error->kind != ERROR_INVALID_PARAMS || !strstr(error->message, cases[i][2]))
            fail_msg("%s gave: %s", cases[i][0], error ? error->message : "no error");
        else
            assert_string_equal(json_string_value(json_object_get(error->data, "param")),
                                cases[i][1]);
    }
}

static void nulls_are_absent_and_bytes_keep_nul(void **state)
{
    AUTO_SAMPLE struct sample sample =
        scan("{'task_id':'t','mode':null,'count':3.0,'data':'a\\u0000b'}");
    struct params params;
    uint8_t data[16];
    size_t size;

    (void)state;
    assert_null(params_parse(&method, sample.tokens, &params));

    AUTO_FREE char *values = json_dumps(params.values, JSON_COMPACT);

    assert_string_equal(values, "{\"task_id\":\"t\",\"count\":3.0}");
    assert_null(params_decode_bytes(&method, &params, false, data, &size));
    assert_int_equal(size, 3);
    assert_memory_equal(data, "a\0b", 3);
    params_clear(&params);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_invalid_request_keeps_its_id_only_if_that_is_sure),
        cmocka_unit_test(ids_are_equal_by_value),
        cmocka_unit_test(a_bad_parameter_is_named_with_its_remedy),
        cmocka_unit_test(nulls_are_absent_and_bytes_keep_nul),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
