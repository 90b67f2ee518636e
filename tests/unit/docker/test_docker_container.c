#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <string.h>

#include "daemon/backend/docker/spec/container_body.h"
#include "daemon/backend/docker/spec/guest_archive.h"

#define AUTO_ENFORCEMENT __attribute__((cleanup(enforcement_clear)))

static const struct ownership ownership = {"main", "ab12"};
static const struct settings limited = {
    .scratch = "disk", .cpus = 4, .memory = 1 << 30, .pids = 64};

static void assert_json(const json_t *value, const char *expected)
{
    AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);

    assert_string_equal(text, expected);
}

static json_t *body_for(const struct settings *settings, const struct enforcement *enforcement)
{
    json_auto_t *options = json_array();

    return container_body_for_sandbox(&(struct container_plan){
        .ownership = &ownership,
        .image = &(struct image){.id = "image"},
        .settings = settings,
        .enforcement = enforcement,
        .layout = &(struct layout){0},
        .security_options = options,
        .guest_volume = "volume",
    });
}

static void limits_are_asked_for_without_swap_and_within_the_hosts_cpus(void **state)
{
    AUTO_ENFORCEMENT struct enforcement plan =
        enforcement_plan(&limited, &(struct engine_features){.cpus = 2});
    json_auto_t *body = body_for(&limited, &plan);
    const json_t *host = json_object_get(body, "HostConfig");

    (void)state;
    assert_json(json_object_get(host, "NanoCpus"), "2000000000");
    assert_json(json_object_get(host, "Memory"), "1073741824");
    assert_json(json_object_get(host, "MemorySwap"), "1073741824");
    assert_json(json_object_get(host, "PidsLimit"), "64");
    assert_json(plan.unenforced, "[]");
    assert_json(plan.warnings, "[]");
}

static void variables_and_labels_never_reach_the_engine(void **state)
{
    json_auto_t *secrets = json_pack("{s:s}", "secret", "secret");
    const struct settings settings = {.scratch = "disk", .env = secrets, .labels = secrets};
    json_auto_t *body = body_for(&settings, &(struct enforcement){0});
    AUTO_FREE char *text = json_dumps(body, 0);

    (void)state;
    assert_null(strstr(text, "secret"));
    assert_json(json_object_get(body, "Labels"),
                "{\"sandboxd.instance\": \"main\", \"sandboxd.owner\": \"ab12\"}");
}

static void what_the_engine_lacks_is_told_unless_it_was_not_asked_for(void **state)
{
    static const struct {
        struct engine_features features;
        const char *unenforced;
        uint64_t memory;
    } cases[] = {
        {{.lacks_cpu_limit = true}, "[\"cpus\"]", 1 << 30},
        {{.lacks_pids_limit = true}, "[\"pids\"]", 1 << 30},
        {{.lacks_swap_limit = true}, "[\"memory\"]", 1 << 30},
        {{.lacks_memory_limit = true, .lacks_swap_limit = true}, "[\"memory\"]", 0},
        {{.lacks_seccomp = true}, "[]", 1 << 30},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ENFORCEMENT struct enforcement plan = enforcement_plan(&limited, &cases[i].features);
        AUTO_ENFORCEMENT struct enforcement unlimited =
            enforcement_plan(&(struct settings){0}, &cases[i].features);

        assert_json(plan.unenforced, cases[i].unenforced);
        assert_int_equal(plan.memory, cases[i].memory);
        assert_int_equal(json_array_size(plan.warnings), 1);
        assert_json(unlimited.unenforced, "[]");
    }
}

static void a_limit_that_the_engine_warns_of_is_unenforced(void **state)
{
    static const struct {
        const char *warning;
        const char *unenforced;
    } cases[] = {
        {"Your kernel does not support swap limit capabilities", "[\"memory\"]"},
        {"PIDs limit discarded.", "[\"pids\"]"},
        {"Your kernel does not support CPU CFS scheduler", "[\"cpus\"]"},
        {"IPv4 forwarding is disabled.", "[]"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ENFORCEMENT struct enforcement plan =
            enforcement_plan(&limited, &(struct engine_features){0});

        enforcement_note_warning(&plan, cases[i].warning);
        assert_json(plan.unenforced, cases[i].unenforced);
        assert_non_null(
            strstr(json_string_value(json_array_get(plan.warnings, 0)), cases[i].warning));
    }
}

static void only_a_missing_cgroup_is_a_reason_to_drop_a_limit_and_only_once(void **state)
{
    const char *missing = "NanoCPUs can not be set, as the cgroup is not mounted";
    AUTO_ENFORCEMENT struct enforcement plan =
        enforcement_plan(&limited, &(struct engine_features){0});

    (void)state;
    assert_false(enforcement_note_refusal(&plan, "Minimum memory limit allowed is 6MB"));
    assert_true(enforcement_note_refusal(&plan, missing));
    assert_false(enforcement_note_refusal(&plan, missing));
    assert_true(plan.cpus == 0);
    assert_int_equal(plan.memory, limited.memory);
    assert_json(plan.unenforced, "[\"cpus\"]");
}

static void a_refused_quota_is_left_to_the_guest_to_report(void **state)
{
    const char *refusal = "--storage-opt is supported only for overlay over xfs";
    AUTO_ENFORCEMENT struct enforcement plan =
        enforcement_plan(&(struct settings){.disk = 1 << 30}, &(struct engine_features){0});

    (void)state;
    assert_false(enforcement_note_refusal(&plan, "no space left on device"));
    assert_true(enforcement_note_refusal(&plan, refusal));
    assert_false(enforcement_note_refusal(&plan, refusal));
    assert_int_equal(plan.disk, 0);
    assert_json(plan.unenforced, "[]");
}

static void the_guest_is_root_only_where_it_has_something_to_prepare(void **state)
{
    static const struct {
        struct settings settings;
        const char *user;
        size_t capabilities;
    } cases[] = {
        {{.user = "7:7", .scratch = "memory"}, "\"7:7\"", 0},
        {{.user = "7:7", .scratch = "disk"}, "\"0:0\"", 7},
        {{.user = "7:7", .scratch = "memory", .persistent = true}, "\"0:0\"", 7},
        {{.user = "7:7", .scratch = "memory", .capabilities = 1 << 13}, "\"0:0\"", 8},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *body = body_for(&cases[i].settings, &(struct enforcement){0});
        const json_t *added = json_object_get(json_object_get(body, "HostConfig"), "CapAdd");

        assert_json(json_object_get(body, "User"), cases[i].user);
        assert_int_equal(json_array_size(added), cases[i].capabilities);
    }
}

static void owning_takes_the_name_and_both_labels(void **state)
{
    static const struct {
        const char *name, *instance, *owner;
        enum owned_kind kind;
        const char *selected;
    } cases[] = {
        {"/sandboxd-ab12-0f", "main", "ab12", OWNED_SANDBOX, "[\"sandboxd-ab12-0f\"]"},
        {"/sandboxd-ab12-0f", "other", "ab12", OWNED_SANDBOX, "[]"},
        {"/sandboxd-ab12-0f", "main", "ab123", OWNED_SANDBOX, "[]"},
        {"/sandboxd-ab123-0f", "main", "ab12", OWNED_SANDBOX, "[]"},
        {"/sandboxd-ab12-0f-copy", "main", "ab12", OWNED_SANDBOX, "[]"},
        {"/made_by_hand", "main", "ab12", OWNED_SANDBOX, "[]"},
        {"/sandboxd-ab12-upload-0f", "main", "ab12", OWNED_SANDBOX, "[]"},
        {"/sandboxd-ab12-0f", "main", "ab12", OWNED_UPLOAD, "[]"},
        {"localhost/sandboxd-ab12-helper-0f:latest", "main", "ab12", OWNED_HELPER,
         "[\"sandboxd-ab12-helper-0f\"]"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *listing =
            json_pack("[{s:[s], s:{s:s, s:s}}]",
                      cases[i].kind == OWNED_HELPER ? "RepoTags" : "Names", cases[i].name, "Labels",
                      "sandboxd.instance", cases[i].instance, "sandboxd.owner", cases[i].owner);
        json_auto_t *selected = ownership_select(&ownership, cases[i].kind, listing);

        assert_json(selected, cases[i].selected);
    }
    assert_null(ownership_select(&ownership, OWNED_SANDBOX, NULL));
}

static void only_the_whole_guest_counts_as_uploaded(void **state)
{
    const struct bytes program = {(const uint8_t *)"program", 7};
    AUTO_BUFFER struct buffer whole = guest_archive_pack(program);
    AUTO_BUFFER struct buffer half = guest_archive_pack((struct bytes){program.data, 3});
    AUTO_BUFFER struct buffer other =
        guest_archive_pack((struct bytes){(const uint8_t *)"another", 7});

    (void)state;
    assert_true(guest_archive_holds(buffer_bytes(&whole), program));
    assert_false(guest_archive_holds(buffer_bytes(&half), program));
    assert_false(guest_archive_holds(buffer_bytes(&other), program));
    assert_false(guest_archive_holds((struct bytes){whole.data, 514}, program));
    assert_false(guest_archive_holds((struct bytes){0}, program));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_are_asked_for_without_swap_and_within_the_hosts_cpus),
        cmocka_unit_test(variables_and_labels_never_reach_the_engine),
        cmocka_unit_test(what_the_engine_lacks_is_told_unless_it_was_not_asked_for),
        cmocka_unit_test(a_limit_that_the_engine_warns_of_is_unenforced),
        cmocka_unit_test(only_a_missing_cgroup_is_a_reason_to_drop_a_limit_and_only_once),
        cmocka_unit_test(a_refused_quota_is_left_to_the_guest_to_report),
        cmocka_unit_test(the_guest_is_root_only_where_it_has_something_to_prepare),
        cmocka_unit_test(owning_takes_the_name_and_both_labels),
        cmocka_unit_test(only_the_whole_guest_counts_as_uploaded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
