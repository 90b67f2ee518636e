#include "daemon/policy/policy.h"
#include "tests/unit/config/fixtures.h"

#define AS_CALLER "'user': '54321:54322', 'cap_drop': ['ALL']"
#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const struct caller *stranger, *root, *self;

static const char configuration[] =
    "[profile private]\nimage = private\n"
    "[profile team-online]\nimage = team/tools\nnetwork = office\nports = 9000:80\nmemory = 0\n"
    "[profile team-proxy]\nallow_hosts = *.a.org\nforward_env = A, B\npull = always\n"
    "[profile team-built]\nimage = built\ndockerfile_dir = /src\n"
    "[profile team-shared]\nmounts = /shared:/s, /shared/.git:/s/.git:ro\n"
    "[policy]\n"
    "profiles = standard, strict, restricted, team-*\n"
    "images = python:3*, *.corp.example/*, busybox\n"
    "mounts = /data, /more, cache\n"
    "networks = bridge\n"
    "allow_hosts = pypi.org, *.b.org:8443\n";

static struct error *check(const struct config *config, const struct caller *caller,
                           const char *name, const char *params)
{
    const struct profile *profile = xcheck((void *)config_profile(config, name));
    AUTO_SETTINGS const struct settings *result = NULL;
    json_auto_t *layer = make_layer(params);

    assert_no_error(settings_apply(profile->settings, layer, &result));
    return policy_check(config->policy, caller, profile, layer, result);
}

static void a_caller_may_tighten_and_pick_what_is_listed(void **state)
{
    static const char *const cases[][2] = {
        {"standard", "{}"},
        {"standard",
         "{'workdir': '/w', 'env': {'A': '1'}, 'labels': {'a': 'b'}, 'persistent': true}"},
        {"standard",
         "{'run_entrypoint': true, 'exec_timeout': 0, 'max_lifetime': 5, 'pull': 'never'}"},
        {"standard", "{'memory': '64m', 'cpus': 0.5, 'pids': 9, 'disk': '1g', 'idle_timeout': 1}"},
        {"standard",
         "{'read_only': true, 'scratch': 'memory', 'user': 'nobody', 'allow_commands': []}"},
        {"standard", "{'memory': '2g', 'cap_add': ['KILL'], 'tmpfs': [], 'read_only': false}"},
        {"standard", "{'network': true, 'ports': [80]}"},
        {"standard", "{'allow_hosts': ['pypi.org:443', 'x.y.b.org:8443']}"},
        {"standard", "{'image': 'docker.io/library/python:3.12'}"},
        {"standard", "{'image': 'eu.corp.example/a/b:1'}"},
        {"standard", "{'image': 'busybox:latest'}"},
        {"standard", "{'image': 'team/tools'}"},
        {"standard", "{'mounts': ['/data/:/d:ro', 'cache:/c:ro']}"},
        {"standard", "{'mounts': ['/data:/d:Z'], " AS_CALLER "}"},
        {"restricted", "{'allow_commands': ['git'], 'user': '1000:1000'}"},
        {"team-online", "{'network': 'office', 'ports': [81, '9000:80'], 'memory': '64g'}"},
        {"team-online", "{'network': false, 'ports': []}"},
        {"team-proxy", "{'allow_hosts': ['x.a.org', 'pypi.org'], 'forward_env': ['B']}"},
        {"team-built", "{'image': 'busybox'}"},
        {"team-shared", "{'memory': '1g'}"},
        {"team-shared", "{'mounts': [], 'user': '7'}"},
        {"team-shared", "{" AS_CALLER "}"},
    };
    AUTO_CONFIG struct config *config = make_config(configuration);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ERROR struct error *error = check(config, stranger, cases[i][0], cases[i][1]);

        if (error)
            fail_msg("%s gave: %s", cases[i][1], error->message);
    }
}

static void anything_else_is_forbidden_except_to_the_trusted(void **state)
{
    static const char *const cases[][4] = {
        {"private", "{}", "profile", "`profiles = private`"},
        {"standard", "{'image': 'private'}", "image", "`images = private`"},
        {"standard", "{'image': 'built'}", "image", "`images = built`"},
        {"standard", "{'image': 'busybox:1'}", "image", "[policy]"},
        {"standard", "{'image': 'python:3000/other'}", "image", "[policy]"},
        {"standard", "{'image': 'other.example/x.corp.example/a'}", "image", "[policy]"},
        {"standard", "{'dockerfile_dir': '/src'}", "dockerfile_dir", "not change"},
        {"standard", "{'pull': 'always'}", "pull", "never"},
        {"standard", "{'memory': 0}", "memory", "not to 0"},
        {"standard", "{'cpus': 3}", "cpus", "lower"},
        {"standard", "{'shm_size': '1g'}", "shm_size", "lower"},
        {"standard", "{'idle_timeout': 0}", "idle_timeout", "not to 0"},
        {"standard", "{'cap_add': ['SYS_ADMIN']}", "cap_add", "not add"},
        {"standard", "{'security_opt': ['seccomp=unconfined']}", "security_opt", "not change"},
        {"standard", "{'runtime': 'runc'}", "runtime", "not change"},
        {"standard", "{'tmpfs': ['/t']}", "tmpfs", "not change"},
        {"standard", "{'forward_env': ['TOKEN']}", "forward_env", "not add"},
        {"standard", "{'user': '00'}", "user", "in place of root"},
        {"standard", "{'network': 'host'}", "network", "`networks = host`"},
        {"standard", "{'network': true, 'ports': ['22:22']}", "ports", "host's port"},
        {"standard", "{'allow_hosts': ['pypi.org:22']}", "allow_hosts",
         "`allow_hosts = pypi.org:22`"},
        {"standard", "{'allow_hosts': ['xb.org:8443']}", "allow_hosts", "[policy]"},
        {"standard", "{'allow_hosts': ['*.pypi.org']}", "allow_hosts", "[policy]"},
        {"standard", "{'mounts': ['/data/below:/d:ro']}", "mounts", "`mounts = /data/below`"},
        {"standard", "{'mounts': ['/data:/d']}", "mounts", "54321:54322"},
        {"standard", "{'mounts': ['/data:/d:ro,z']}", "mounts", "relabelling"},
        {"standard", "{'mounts': ['/data:/d'], 'user': '54321:54322'}", "mounts", "`cap_drop` ALL"},
        {"standard", "{'mounts': ['/data:/d'], 'user': '54321', 'cap_drop': ['ALL']}", "mounts",
         "read-only"},
        {"standard", "{'mounts': ['/data:/d', '/more:/d/x:ro'], " AS_CALLER "}", "mounts",
         "outside"},
        {"strict", "{'user': '1001'}", "user", "in place of root"},
        {"strict", "{'read_only': false}", "read_only", "only to true"},
        {"strict", "{'scratch': 'disk'}", "scratch", "memory"},
        {"strict", "{'cap_add': ['KILL']}", "cap_add", "not add"},
        {"restricted", "{'allow_commands': ['git', 'sh']}", "allow_commands", "not add"},
        {"team-shared", "{'user': '7:7'}", "mounts", "read-only"},
        {"team-shared", "{'image': 'busybox'}", "mounts", "read-only"},
        {"team-shared", "{'mounts': ['/shared:/s']}", "mounts", "`mounts = /shared`"},
    };
    AUTO_CONFIG struct config *config = make_config(configuration);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ERROR struct error *error = check(config, stranger, cases[i][0], cases[i][1]);

        assert_refusal(cases[i][1], error, ERROR_FORBIDDEN, cases[i][2], cases[i][3]);
        assert_no_error(check(config, root, cases[i][0], cases[i][1]));
        assert_no_error(check(config, self, cases[i][0], cases[i][1]));
    }
}

static void a_wildcard_admits_no_id_snapshot_or_host_network(void **state)
{
    static const char *const cases[][3] = {
        {"{'image': '" DIGEST "'}", "image", "id"},
        {"{'image': 'sha256:01'}", "image", "id"},
        {"{'image': 'cafe'}", "image", "id"},
        {"{'image': 'any@" DIGEST "'}", "image", "[policy]"},
        {"{'image': 'sandboxd-snapshot/a'}", "image", "snapshot"},
        {"{'image': 'index.docker.io/sandboxd-snapshot/a:1'}", "image", "snapshot"},
        {"{'image': 'localhost/sandboxd-snapshot/a'}", "image", "snapshot"},
        {"{'image': 'docker.io/library/sandboxd-empty'}", "image", "[policy]"},
        {"{'network': 'host'}", "network", "[policy]"},
        {"{'network': '3f'}", "network", "[policy]"},
    };
    AUTO_CONFIG struct config *config =
        make_config("[policy]\nimages = *, cafe, sandboxd-snapshot/a\nnetworks = *");

    (void)state;
    assert_no_error(
        check(config, stranger, "standard", "{'image': 'a.example/b/c:1', 'network': 'office'}"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ERROR struct error *error = check(config, stranger, "standard", cases[i][0]);

        assert_refusal(cases[i][0], error, ERROR_FORBIDDEN, cases[i][1], cases[i][2]);
    }
}

static void the_local_back_end_serves_only_the_trusted(void **state)
{
    AUTO_CONFIG struct config *config = make_config("[daemon]\nbackend = local");
    AUTO_ERROR struct error *error = check(config, stranger, "standard", "{}");

    (void)state;
    assert_true(error && error->kind == ERROR_FORBIDDEN);
    assert_no_error(check(config, root, "standard", "{}"));
}

static void clone_hosts_and_the_share_bind_only_the_untrusted(void **state)
{
    AUTO_CONFIG struct config *config = make_config("");
    AUTO_ERROR struct error *error =
        policy_check_clone_host(config->policy, stranger, "github.com:22");

    (void)state;
    assert_refusal("another port", error, ERROR_FORBIDDEN, "repo", "`clone_hosts = github.com:22`");
    assert_no_error(policy_check_clone_host(config->policy, stranger, "GitHub.com"));
    assert_no_error(policy_check_clone_host(config->policy, root, "a.example"));
    assert_int_equal(policy_max_sandboxes(config->policy, stranger), 64);
    assert_int_equal(policy_max_sandboxes(config->policy, root), UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_may_tighten_and_pick_what_is_listed),
        cmocka_unit_test(anything_else_is_forbidden_except_to_the_trusted),
        cmocka_unit_test(a_wildcard_admits_no_id_snapshot_or_host_network),
        cmocka_unit_test(the_local_back_end_serves_only_the_trusted),
        cmocka_unit_test(clone_hosts_and_the_share_bind_only_the_untrusted),
    };

    stranger = caller_new_user(54321, 54322);
    root = caller_new_user(0, 0);
    self = caller_new_user(geteuid(), 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
