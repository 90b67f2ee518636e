/* What the tests of settings, configuration and policy share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/backend/docker/docker.h"
#include "daemon/backend/local/local.h"
#include "daemon/config/config.h"

#define AUTO_CONFIG __attribute__((cleanup(free_config_at)))

static const struct backend_type *const backends[] = {&docker_backend, &local_backend, NULL};

static inline void free_config_at(struct config **config)
{
    config_free(*config);
}

/* JSON with ' for ", which keeps tables readable. */
static inline json_t *parse_json(const char *text)
{
    AUTO_FREE char *json = xstrdup(text);

    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return xcheck(json_loads(json, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
}

static inline void assert_no_error(struct error *error)
{
    if (error)
        fail_msg("%s", error->message);
}

static inline void assert_refusal(const char *input, const struct error *error,
                                  enum error_kind kind, const char *param, const char *words)
{
    const char *named = error ? json_string_value(json_object_get(error->data, "param")) : NULL;

    if (!named || error->kind != kind || strcmp(named, param) != 0 ||
        !strstr(error->message, words))
        fail_msg("%s gave: %s", input, error ? error->message : "no error");
}

static inline json_t *make_layer(const char *text)
{
    json_auto_t *params = parse_json(text);
    json_t *layer = NULL;

    assert_no_error(settings_layer_from_params(params, &layer));
    return layer;
}

/* Compares the settings that `text` names. */
static inline void assert_settings(const struct settings *settings, const char *text)
{
    json_auto_t *expected = parse_json(text);
    const char *name;
    json_t *value;

    json_object_foreach(expected, name, value)
        if (!json_equal(settings_value(settings, name), value))
            fail_msg("%s: %s is %s", text, name,
                     json_dumps(settings_value(settings, name), JSON_ENCODE_ANY));
}

static inline struct error *load_bytes(const char *bytes, size_t size, struct config_flags flags,
                                       struct config **config)
{
    AUTO_CLOSE int file = memfd_create("sandboxd.conf", MFD_CLOEXEC);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);

    assert_int_equal(write(file, bytes, size), size);
    flags.path = path;
    if (!flags.backends)
        flags.backends = backends;
    return config_load(&flags, config);
}

static inline struct error *try_config(const char *text, struct config **config)
{
    return load_bytes(text, strlen(text), (struct config_flags){.socket = "/s", .state_dir = "/d"},
                      config);
}

static inline struct config *make_config(const char *text)
{
    struct config *config = NULL;

    assert_no_error(try_config(text, &config));
    return xcheck(config);
}
