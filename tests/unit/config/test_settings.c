#include <linux/capability.h>

#include "daemon/settings/table.h"
#include "tests/unit/config/fixtures.h"

#define EVERYTHING                                                                                \
    "{'image': 'python:3.12', 'pull': 'never', 'dockerfile_dir': '/src', 'run_entrypoint': true," \
    " 'workdir': '~/src', 'user': 'app', 'read_only': true, 'scratch': 'memory',"                 \
    " 'tmpfs': ['/cache:noexec,size=1m', '/t'], 'shm_size': '1m', 'cap_add': ['NET_RAW'],"        \
    " 'cap_drop': ['KILL'], 'security_opt': ['apparmor=x'], 'runtime': 'runsc', 'cpus': 0.5,"     \
    " 'memory': '64m', 'pids': 32, 'disk': 0, 'network': true, 'ports': ['9000:53/udp', 80],"     \
    " 'mounts': ['/a:/b:ro,Z', 'data:/c'], 'persistent': true, 'env': {'A': 'hunter2'},"          \
    " 'forward_env': ['B'], 'allow_commands': ['git'], 'exec_timeout': 1.5,"                      \
    " 'idle_timeout': 0, 'max_lifetime': 9, 'labels': {'k': 'v'}}"

static struct error *try_params(const struct settings *base, const json_t *params,
                                const struct settings **result)
{
    json_auto_t *layer = NULL;
    struct error *error = settings_layer_from_params(params, &layer);

    return error ? error : settings_apply(base, layer, result);
}

/* The defaults, under `below`, under `above`. */
static const struct settings *stack(const char *below, const char *above)
{
    AUTO_SETTINGS const struct settings *standard = settings_new_standard();
    AUTO_SETTINGS const struct settings *base = NULL;
    json_auto_t *first = make_layer(below);
    json_auto_t *second = make_layer(above);
    const struct settings *result = NULL;

    assert_no_error(settings_apply(standard, first, &base));
    assert_no_error(settings_apply(base, second, &result));
    return xcheck((void *)result);
}

static void every_default_is_valid_and_canonical(void **state)
{
    const struct setting *setting;

    (void)state;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        json_auto_t *value = setting_default(setting);
        json_auto_t *parsed = NULL;

        if (json_is_null(value))
            continue;
        assert_no_error(value_parse(&setting->key, value, &parsed));
        assert_true(json_equal(value, parsed));
    }
}

static void layers_merge_into_canonical_values(void **state)
{
    static const char *const cases[][3] = {
        {"{}", "{'memory': '1.5GiB', 'cpus': 1.0}", "{'memory': 1610612736, 'cpus': 1}"},
        {"{}", "{'memory': null, 'task_id': 'other'}", "{'memory': 2147483648}"},
        {"{}", "{'network': true}", "{'network': 'bridge'}"},
        {"{}", "{'user': 1000, 'workdir': '/a//b/./'}", "{'user': '1000', 'workdir': '/a/b'}"},
        {"{}", "{'user': '00:010', 'workdir': '~/'}", "{'user': '0:10', 'workdir': '~'}"},
        {"{}", "{'image': 'docker.io/sandboxd/base:latest'}", "{'image': 'sandboxd/base'}"},
        {"{}", "{'image': 'localhost:5000/a__b/c-d:V1'}",
         "{'image': 'localhost:5000/a__b/c-d:V1'}"},
        {"{}", "{'network': true, 'ports': [80, '80/tcp', '53/UDP']}",
         "{'ports': ['80', '53/udp']}"},
        {"{}", "{'allow_hosts': ['*.A.org.', '[0::1]:80']}",
         "{'allow_hosts': ['*.a.org', '[::1]:80']}"},
        {"{}", "{'tmpfs': ['/c/:rw,noexec,size=1m']}", "{'tmpfs': ['/c:size=1048576,noexec']}"},
        {"{}", "{'mounts': ['/a/:/b:z']}",
         "{'mounts': [{'source': '/a', 'target': '/b', 'read_only': false, 'relabel': 'z'}]}"},
        {"{'env': {'A': '1', 'B': '1'}}", "{'env': {'B': '2', 'A': null}}",
         "{'env': {'A': '1', 'B': '2'}}"},
        {"{'forward_env': ['A']}", "{'forward_env': ['B']}", "{'forward_env': ['B']}"},
        {"{'cap_drop': ['ALL']}", "{'cap_add': ['cap_net_raw']}", "{'cap_add': ['NET_RAW']}"},
        {"{}", "{'cap_drop': ['all'], 'cap_add': ['KILL']}", "{'cap_add': ['KILL']}"},
        {"{'cap_drop': ['KILL']}", "{'cap_drop': ['CHOWN']}", "{'cap_drop': ['CHOWN', 'KILL']}"},
        {"{}", "{'cap_add': ['ALL'], 'cap_drop': ['BPF']}", "{'cap_drop': ['BPF']}"},
        {"{}", "{'dockerfile_dir': '/src'}", "{'image': null}"},
        {"{}", "{'dockerfile_dir': '/src', 'image': 'sandboxd/base'}",
         "{'image': 'sandboxd/base'}"},
        {"{'dockerfile_dir': '/src', 'image': 'mine'}", "{'image': 'python'}",
         "{'dockerfile_dir': null}"},
        {"{'dockerfile_dir': '/src', 'image': 'mine'}", "{'image': 'mine:latest'}",
         "{'dockerfile_dir': '/src'}"},
        {"{}", "{'memory': '64m'}", "{'shm_size': 16777216}"},
        {"{'memory': '64m'}", "{'memory': '4g'}", "{'shm_size': 268435456}"},
        {"{'shm_size': '1g'}", "{'pids': 99}", "{'shm_size': 1073741824}"},
        {"{}", "{'tmpfs': ['/t:size=1500m']}", "{'shm_size': 37748736}"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SETTINGS const struct settings *settings = stack(cases[i][0], cases[i][1]);

        assert_settings(settings, cases[i][2]);
    }
}

static void nonsense_names_its_setting_and_the_remedy(void **state)
{
    static const char *const cases[][3] = {
        {"{'memory': 2048}", "memory", "is bytes: did you mean `2048m`"},
        {"{'memory': '2'}", "memory", "did you mean `2g`"},
        {"{'memory': '1m'}", "memory", "at least `8m`"},
        {"{'memory': 'lots'}", "memory", "`512m`"},
        {"{'shm_size': 0}", "shm_size", "at least"},
        {"{'pids': 2}", "pids", "from 8"},
        {"{'pids': '100'}", "pids", "whole number"},
        {"{'cpus': -1}", "cpus", "0 for no limit"},
        {"{'idle_timeout': '1h'}", "idle_timeout", "seconds"},
        {"{'read_only': 'true'}", "read_only", "true or false"},
        {"{'pull': 'never\\u0000'}", "pull", "`missing`, `always` or `never`"},
        {"{'image': 'Python'}", "image", "lower case"},
        {"{'image': 'a/../b'}", "image", "NAME"},
        {"{'image': 'a?force=1'}", "image", "NAME"},
        {"{'image': 'a@sha256:12'}", "image", "DIGEST"},
        {"{'image': 'a\\u0000b'}", "image", "control"},
        {"{'user': 'a:b:c'}", "user", "uid:gid"},
        {"{'user': '4294967296'}", "user", "uid"},
        {"{'user': -1}", "user", "uid"},
        {"{'workdir': 'src'}", "workdir", "absolute"},
        {"{'workdir': '~/../x'}", "workdir", "without `..`"},
        {"{'workdir': '/.sandboxd/x'}", "workdir", "another path"},
        {"{'workdir': '/', 'read_only': true}", "workdir", "below `/`"},
        {"{'dockerfile_dir': '.'}", "dockerfile_dir", "absolute"},
        {"{'cap_add': ['FLY']}", "cap_add", "`FLY`"},
        {"{'cap_drop': 'ALL'}", "cap_drop", "list"},
        {"{'network': 'container:x'}", "network", "`bridge`"},
        {"{'ports': [8080]}", "ports", "set `network`"},
        {"{'ports': [65536]}", "ports", "65535"},
        {"{'ports': ['80/sctp']}", "ports", "8080/udp"},
        {"{'network': true, 'ports': ['90:80', '90:81']}", "ports", "90 twice"},
        {"{'network': true, 'allow_hosts': ['a.org']}", "allow_hosts", "`none`"},
        {"{'allow_hosts': ['https://a.org']}", "allow_hosts", "example.org"},
        {"{'allow_hosts': ['*']}", "allow_hosts", "example.org"},
        {"{'allow_hosts': ['a.*.org']}", "allow_hosts", "example.org"},
        {"{'allow_hosts': ['127.1']}", "allow_hosts", "example.org"},
        {"{'mounts': ['/a']}", "mounts", "SOURCE:TARGET"},
        {"{'mounts': ['/a:/b,ro']}", "mounts", "SOURCE:TARGET"},
        {"{'mounts': ['/a:/b:ro,rw']}", "mounts", "`ro` or `rw`"},
        {"{'mounts': ['./a:/b']}", "mounts", "absolute"},
        {"{'mounts': ['/a://.']}", "mounts", "below"},
        {"{'mounts': ['/a://.sandboxd']}", "mounts", "another path"},
        {"{'mounts': ['/a:/x', '/b:/x/']}", "mounts", "own target"},
        {"{'mounts': [{'source': '/a', 'target': '/b', 'readonly': true}]}", "mounts",
         "`readonly`"},
        {"{'mounts': [{'source': '/a', 'target': '/b', 'read_only': 1}]}", "mounts",
         "true or false"},
        {"{'mounts': ['/a:/x'], 'tmpfs': ['/x']}", "tmpfs", "own target"},
        {"{'tmpfs': ['/x:suid']}", "tmpfs", "`suid`"},
        {"{'tmpfs': ['/x:size=256']}", "tmpfs", "`256m`"},
        {"{'tmpfs': ['/x:size=1600m']}", "tmpfs", "three quarters"},
        {"{'shm_size': '64m', 'memory': '64m'}", "shm_size", "three quarters"},
        {"{'allow_commands': ['git status']}", "allow_commands", "one program"},
        {"{'env': ['A=hunter2']}", "env", "object"},
        {"{'env': {'A=hunter2': ''}}", "env", "`A`"},
        {"{'env': {'A': 'hunter2\\u0000'}}", "env", "`A`"},
        {"{'forward_env': ['A=hunter2']}", "forward_env", "`A`"},
        {"{'labels': {'a': 1}}", "labels", "string"},
    };
    AUTO_SETTINGS const struct settings *standard = settings_new_standard();

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *params = parse_json(cases[i][0]);
        AUTO_SETTINGS const struct settings *settings = NULL;
        AUTO_ERROR struct error *error = try_params(standard, params, &settings);

        assert_refusal(cases[i][0], error, ERROR_INVALID_PARAMS, cases[i][1], cases[i][2]);
        assert_null(strstr(error->message, "hunter2"));
    }
}

static void env_is_bounded_for_each_variable_and_in_all(void **state)
{
    const int longest = 128 * 1024 - (int)sizeof("A=");
    const struct settings *settings = settings_new_standard();

    (void)state;
    json_auto_t *one = json_pack("{s{so}}", "env", "A", json_sprintf("%*s", longest + 1, ""));
    AUTO_ERROR struct error *too_long = try_params(settings, one, &settings);
    assert_refusal("one variable", too_long, ERROR_INVALID_PARAMS, "env", "128 KiB");

    for (char name[] = "A"; *name <= 'I'; ++*name) {
        json_auto_t *params = json_pack("{s{so}}", "env", name, json_sprintf("%*s", longest, ""));
        AUTO_SETTINGS const struct settings *base = TAKE(settings);
        AUTO_ERROR struct error *error = try_params(base, params, &settings);

        if (*name < 'I')
            assert_no_error(error);
        else
            assert_refusal("nine variables", error, ERROR_INVALID_PARAMS, "env", "1024 KiB");
    }
}

static void a_conflict_is_a_setting_that_would_change(void **state)
{
    static const char *const cases[][2] = {
        {EVERYTHING, NULL},
        {"{'memory': 67108864, 'network': 'bridge', 'image': 'library/python:3.12'}", NULL},
        {"{'ports': ['80/tcp', '9000:53/udp'], 'cap_add': ['cap_net_raw']}", NULL},
        {"{'mounts': [{'source': 'data', 'target': '/c'}, '/a:/b:Z,ro']}", NULL},
        {"{'cap_drop': ['SYS_ADMIN'], 'labels': {}, 'dockerfile_dir': '/src/'}", NULL},
        {"{'memory': '65m'}", "memory"},
        {"{'image': 'python'}", "image"},
        {"{'ports': [80]}", "ports"},
        {"{'mounts': ['/a:/b:Z', 'data:/c']}", "mounts"},
        {"{'cap_add': ['KILL']}", "cap_add"},
        {"{'cap_add': ['NET_RAW'], 'cap_drop': ['ALL']}", "cap_drop"},
        {"{'env': {'A': 'other'}}", "env"},
        {"{'labels': {'new': 'v'}}", "labels"},
    };
    AUTO_SETTINGS const struct settings *settings = stack("{}", EVERYTHING);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *layer = make_layer(cases[i][0]);
        const char *conflict = settings_conflict(settings, layer);

        assert_string_equal(conflict ? conflict : "none", cases[i][1] ? cases[i][1] : "none");
    }
}

static void the_start_key_follows_what_is_fixed_at_start(void **state)
{
    static const struct {
        const char *one;
        const char *other;
        bool same;
    } cases[] = {
        {"{}", "{'env': {'A': '1'}, 'forward_env': ['B'], 'labels': {'a': 'b'}}", true},
        {"{}", "{'allow_commands': [], 'exec_timeout': 1, 'idle_timeout': 1, 'max_lifetime': 1}",
         true},
        {"{}", "{'image': 'a', 'pull': 'never', 'dockerfile_dir': '/a'}", true},
        {"{}", "{'memory': '2g', 'cap_drop': ['NET_RAW']}", true},
        {"{'mounts': ['/a:/a', '/b:/b']}", "{'mounts': ['/b:/b', '/a:/a']}", true},
        {"{'security_opt': ['a=1', 'a=2']}", "{'security_opt': ['a=2', 'a=1']}", false},
        {"{}", "{'cap_drop': ['KILL']}", false},
        {"{}", "{'cpus': 1.5}", false},
        {"{}", "{'allow_hosts': ['a.org']}", true},
        {"{}", "{'persistent': true}", false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SETTINGS const struct settings *one = stack("{}", cases[i].one);
        AUTO_SETTINGS const struct settings *other = stack("{}", cases[i].other);
        AUTO_FREE char *key = settings_start_key(one);
        AUTO_FREE char *other_key = settings_start_key(other);

        if ((strcmp(key, other_key) == 0) != cases[i].same)
            fail_msg("%s against %s", cases[i].one, cases[i].other);
    }
}

static void settings_survive_a_record_and_a_second_create(void **state)
{
    static const char *const cases[] = {"{}", EVERYTHING, "{'memory': '8m', 'cap_drop': ['ALL']}",
                                        "{'dockerfile_dir': '/a', 'cap_add': ['ALL']}"};
    AUTO_SETTINGS const struct settings *standard = settings_new_standard();

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SETTINGS const struct settings *settings = stack("{}", cases[i]);
        AUTO_SETTINGS const struct settings *restored = NULL;
        AUTO_SETTINGS const struct settings *created = NULL;
        json_auto_t *record = settings_to_json(settings);

        assert_no_error(settings_from_json(record, &restored));
        assert_no_error(try_params(standard, record, &created));

        json_auto_t *from_record = settings_to_json(restored);
        json_auto_t *from_create = settings_to_json(created);
        assert_true(json_equal(record, from_record));
        json_object_clear(json_object_get(record, "env"));
        assert_true(json_equal(record, from_create));
    }
}

static void a_record_keeps_the_names_of_variables_but_no_values(void **state)
{
    AUTO_SETTINGS const struct settings *settings = stack("{}", EVERYTHING);
    AUTO_SETTINGS const struct settings *restored = NULL;
    json_auto_t *record = settings_to_json(settings);
    json_auto_t *same_name = make_layer("{'env': {'A': 'anything'}}");
    json_auto_t *new_name = make_layer("{'env': {'B': 'anything'}}");
    AUTO_FREE char *text = json_dumps(record, 0);

    (void)state;
    assert_null(strstr(text, "hunter2"));
    assert_no_error(settings_from_json(record, &restored));
    assert_settings(restored, "{'env': {'A': null}}");
    assert_null(settings_conflict(restored, same_name));
    assert_string_equal(settings_conflict(restored, new_name), "env");
}

static void the_fields_hold_the_values(void **state)
{
    AUTO_SETTINGS const struct settings *standard = settings_new_standard();
    AUTO_SETTINGS const struct settings *settings = stack("{}", EVERYTHING);
    struct mount mount = settings_mount(settings, 0);
    struct port port = settings_port(settings, 0);
    struct tmpfs tmpfs = settings_tmpfs(settings, 0);

    (void)state;
    assert_true(!standard->user && !standard->allow_commands && !standard->read_only);
    assert_string_equal(settings->workdir, "~/src");
    assert_true(settings->read_only && settings->cpus == 0.5 && settings->exec_timeout == 1.5);
    assert_int_equal(settings->memory, 64 << 20);
    assert_int_equal(settings->capabilities ^ standard->capabilities,
                     1 << CAP_KILL | 1 << CAP_NET_RAW);
    assert_true(!strcmp(mount.source, "/a") && !strcmp(mount.target, "/b") && mount.read_only &&
                mount.relabel == 'Z');
    assert_true(port.port == 53 && port.host_port == 9000 && port.udp);
    assert_true(!strcmp(tmpfs.target, "/cache") && tmpfs.size == 1 << 20 && tmpfs.noexec);
    assert_true(!settings_tmpfs(settings, 1).size && !settings_tmpfs(settings, 1).noexec);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_default_is_valid_and_canonical),
        cmocka_unit_test(layers_merge_into_canonical_values),
        cmocka_unit_test(nonsense_names_its_setting_and_the_remedy),
        cmocka_unit_test(env_is_bounded_for_each_variable_and_in_all),
        cmocka_unit_test(a_conflict_is_a_setting_that_would_change),
        cmocka_unit_test(the_start_key_follows_what_is_fixed_at_start),
        cmocka_unit_test(settings_survive_a_record_and_a_second_create),
        cmocka_unit_test(a_record_keeps_the_names_of_variables_but_no_values),
        cmocka_unit_test(the_fields_hold_the_values),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
