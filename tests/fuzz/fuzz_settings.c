/*
 * Configuration text, and calls' settings over its profiles. The lines that start with `{` are the
 * calls, and the others are the file.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/config/config.h"
#include "daemon/settings/table.h"
#include "tests/fuzz/harness.h"

#define MAX_CALLS 4

static void check_round_trip(const struct settings *settings)
{
    AUTO_SETTINGS const struct settings *again = NULL;
    json_auto_t *written = settings_to_json(settings);
    json_auto_t *stored = harness_reload(written);
    AUTO_ERROR struct error *error = settings_from_json(stored, &again);

    if (error)
        harness_fail(__FILE__, __LINE__, error->message);

    json_auto_t *rewritten = settings_to_json(again);
    AUTO_FREE char *key = settings_start_key(settings);
    AUTO_FREE char *key_again = settings_start_key(again);
    const char *name;
    json_t *value;

    REQUIRE(json_equal(written, rewritten) && !strcmp(key, key_again));
    json_object_foreach(json_object_get(written, "env"), name, value)
        REQUIRE(json_is_null(value));
}

/* Whatever else the policy lets a stranger do, it never adds to what the profile grants. */
static void check_is_no_looser(const struct settings *settings, const struct settings *profile)
{
    REQUIRE(!(settings->capabilities & ~profile->capabilities));
    REQUIRE(settings->read_only || !profile->read_only);
    REQUIRE(!profile->memory || (settings->memory && settings->memory <= profile->memory));
    REQUIRE(!profile->pids || (settings->pids && settings->pids <= profile->pids));
    REQUIRE(!profile->disk || (settings->disk && settings->disk <= profile->disk));
    REQUIRE(profile->cpus == 0 || (settings->cpus > 0 && settings->cpus <= profile->cpus));
    REQUIRE(settings->allow_commands || !profile->allow_commands);
}

static void check_policy(const struct config *config, const struct profile *profile,
                         const json_t *layer, const struct settings *settings)
{
    AUTO_CALLER const struct caller *root = caller_new_user(0, 0);
    AUTO_CALLER const struct caller *stranger = caller_new_user(geteuid() + 1, getegid() + 1);
    AUTO_ERROR struct error *error =
        policy_check(config->policy, stranger, profile, layer, settings);

    REQUIRE(!policy_check(config->policy, root, profile, layer, settings));
    if (error)
        harness_check_error(error, ERROR_FORBIDDEN);
    else
        check_is_no_looser(settings, profile->settings);
}

static void check_call(const struct config *config, const json_t *params)
{
    const char *name = json_string_value(json_object_get(params, "profile"));
    const struct profile *profile = config_profile(config, name ? name : config->default_profile);
    AUTO_SETTINGS const struct settings *settings = NULL;
    json_auto_t *layer = NULL;

    if (!profile)
        return;

    AUTO_ERROR struct error *error = settings_layer_from_params(params, &layer);

    if (error || (error = settings_apply(profile->settings, layer, &settings))) {
        harness_check_error(error, ERROR_INVALID_PARAMS);
        REQUIRE(setting_find(json_string_value(json_object_get(error->data, "param"))));
        return;
    }
    /* The same `create` is safe to repeat. */
    REQUIRE(!settings_conflict(settings, layer));
    check_round_trip(settings);
    check_policy(config, profile, layer, settings);
}

static struct config *load_config(struct bytes text)
{
    AUTO_CLOSE int file = memfd_create("sandboxd.conf", MFD_CLOEXEC);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);
    static const struct backend_type docker = {"docker", .separates_users = true};
    static const struct backend_type local = {"local", .separates_users = false};
    static const struct backend_type *const backends[] = {&docker, &local, NULL};
    struct config_flags flags = {path, "/socket", "/state", backends};
    struct config *config = NULL;

    REQUIRE(file >= 0 && write(file, text.data, text.size) == (ssize_t)text.size);

    AUTO_ERROR struct error *error = config_load(&flags, &config);

    if (error) {
        harness_check_error(error, ERROR_INVALID_PARAMS);
        REQUIRE(!strncmp(error->message, path, strlen(path)));
    }
    return config;
}

static void sort_lines(struct bytes input, struct buffer *text, json_t *calls)
{
    while (input.size > 0) {
        const uint8_t *end = memchr(input.data, '\n', input.size);
        struct bytes line = bytes_take(&input, end ? (size_t)(end - input.data) + 1 : input.size);

        if (line.data[0] != '{')
            buffer_append(text, line.data, line.size);
        else if (json_array_size(calls) < MAX_CALLS)
            json_array_append_new(calls, json_loadb((const char *)line.data, line.size, 0, NULL));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    json_auto_t *calls = xcheck(json_array());

    sort_lines((struct bytes){data, size}, &text, calls);

    struct config *config = load_config(buffer_bytes(&text));

    if (!config)
        return 0;
    /* A file with no text has only the built-in profiles, which other inputs check. */
    for (size_t i = 0; text.size > 0 && i < config->profile_count; i++)
        check_round_trip(config->profiles[i].settings);
    for (size_t i = 0; i < json_array_size(calls); i++)
        check_call(config, json_array_get(calls, i));
    config_free(config);
    return 0;
}
