#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <string.h>

#include "daemon/backend/docker/spec/libpod_body.h"
#include "daemon/backend/docker/spec/shortfalls.h"

/* JSON with single quotes. */
static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return xcheck(json_loads(copy, JSON_DECODE_ANY, NULL));
}

static void each_of_dockers_words_has_its_place(void **state)
{
    static const struct {
        const char *host, *key, *expected;
    } cases[] = {
        {"{}", "resource_limits", "{'pids': {'limit': -1}}"},
        {"{'NanoCpus': 500000000, 'Memory': 9, 'MemorySwap': 9, 'PidsLimit': 7}", "resource_limits",
         "{'pids': {'limit': 7}, 'cpu': {'period': 100000, 'quota': 50000},"
         " 'memory': {'limit': 9, 'swap': 9}}"},
        {"{'StorageOpt': {'size': '9'}}", "storage_opts", "{'size': '9'}"},
        {"{'SecurityOpt': ['no-new-privileges']}", "no_new_privileges", "true"},
        {"{'SecurityOpt': ['no-new-privileges:true']}", "no_new_privileges", "true"},
        {"{'SecurityOpt': ['no-new-privileges=false']}", "no_new_privileges", "false"},
        {"{'SecurityOpt': ['apparmor=mine']}", "apparmor_profile", "'mine'"},
        {"{'SecurityOpt': ['label=type:a_t', 'label:disable']}", "selinux_opts",
         "['type:a_t', 'disable']"},
        {"{'Binds': ['name:/data:ro,z,nocopy']}", "volumes",
         "[{'Name': 'name', 'Dest': '/data', 'Options': ['ro', 'z', 'nocopy']}]"},
        {"{'Mounts': [{'Target': '/data'}], 'ReadonlyPaths': ['/data']}", "volumes",
         "[{'Name': '', 'Dest': '/data', 'Options': ['ro']}]"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *docker = json_pack("{s:o}", "HostConfig", parse(cases[i].host));
        json_auto_t *body = libpod_body_from(docker);
        json_auto_t *expected = parse(cases[i].expected);

        if (!json_equal(json_object_get(body, cases[i].key), expected))
            fail_msg("%s does not give %s", cases[i].host, cases[i].expected);
    }
}

static void an_option_that_would_be_dropped_is_refused(void **state)
{
    json_auto_t *options = parse("['label=disable', 'writable-cgroups=true']");
    const struct settings settings = {.security_opt = options};
    AUTO_ERROR struct error *error =
        shortfalls_check(&settings, &(struct engine_features){.creates_by_libpod = true});

    (void)state;
    assert_non_null(error);
    assert_non_null(strstr(error->message, "writable-cgroups"));
    assert_null(shortfalls_check(&settings, &(struct engine_features){0}));
}

static void dev_is_left_open_under_crun_whoever_chose_it(void **state)
{
    const struct engine_features runc = {.default_runtime = "runc"};
    const struct engine_features crun = {.default_runtime = "crun"};
    const struct settings usual = {.scratch = "disk", .read_only = true};
    const struct settings chosen = {.scratch = "disk", .read_only = true, .runtime = "crun"};

    (void)state;
    assert_true(shortfalls_can_seal_dev(&usual, &runc));
    assert_false(shortfalls_can_seal_dev(&usual, &crun));
    assert_false(shortfalls_can_seal_dev(&chosen, &runc));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_of_dockers_words_has_its_place),
        cmocka_unit_test(an_option_that_would_be_dropped_is_refused),
        cmocka_unit_test(dev_is_left_open_under_crun_whoever_chose_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
