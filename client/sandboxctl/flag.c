#include "client/sandboxctl/flag.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/sandboxctl/report.h"

static char *param_name(const struct flag *flag)
{
    char *name = xstrdup(flag->param ? flag->param : flag->name);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

/* jansson refuses a key or a string that is not UTF-8, and the NULL that such a string gave. */
static int check_stored(const struct flag *flag, int outcome)
{
    return outcome == 0 ? 0 : report_failure("the value of --%s is not valid UTF-8", flag->name);
}

static json_t *number_or_string(const char *text)
{
    if (!*text || text[strspn(text, "0123456789.eE+-")])
        return json_string(text);

    char *end;
    errno = 0;
    long long whole = strtoll(text, &end, 10);
    if (!*end && !errno)
        return json_integer(whole);
    double real = strtod(text, &end);
    return !*end && isfinite(real) ? json_real(real) : json_string(text);
}

/* A path that does not exist stays as it was written, for the daemon to name. */
static char *absolute_path(const char *path)
{
    if (path[0] == '/' || path[0] == '\0')
        return xstrdup(path);
    char *resolved = realpath(path, NULL);
    if (resolved)
        return resolved;
    AUTO_FREE char *folder = getcwd(NULL, 0);
    return folder ? xasprintf("%s/%s", folder, path) : xstrdup(path);
}

static json_t *folder_value(const char *text)
{
    AUTO_FREE char *path = absolute_path(text);
    return json_string(path);
}

/* For a source with a colon in it, which the string form cannot hold. */
static int add_mount_object(const struct flag *flag, const char *source, const char *rest,
                            json_t *list)
{
    const char *options = strchrnul(rest, ':');
    bool read_only = strcmp(options, ":ro") == 0;
    if (*options && !read_only && strcmp(options, ":rw") != 0)
        return report_failure("%s has a colon in its path, so its mount takes only `ro` or `rw`",
                              source);
    json_t *mount = json_pack("{s:s, s:s%, s:b}", "source", source, "target", rest,
                              (size_t)(options - rest), "read_only", read_only);
    return check_stored(flag, json_array_append_new(list, mount));
}

static int add_mount(const struct flag *flag, const char *text, json_t *list)
{
    const char *colon = strchrnul(text, ':');
    AUTO_FREE char *source = xstrndup(text, (size_t)(colon - text));
    bool is_volume = source[0] != '.' && !strchr(source, '/');
    if (is_volume || !*colon)
        return check_stored(flag, json_array_append_new(list, json_string(text)));

    AUTO_FREE char *path = absolute_path(source);
    if (strchr(path, ':'))
        return add_mount_object(flag, path, colon + 1, list);
    return check_stored(flag, json_array_append_new(list, json_sprintf("%s%s", path, colon)));
}

static int add_words(const struct flag *flag, const char *text, json_t *list)
{
    int status = 0;
    while (!status && *(text += strspn(text, ", "))) {
        size_t size = strcspn(text, ",");
        status = check_stored(flag, json_array_append_new(list, json_stringn(text, size)));
        text += size;
    }
    return status;
}

static int add_items(const struct flag *flag, const char *text, json_t *list)
{
    if (!*text)
        return 0;
    if (flag->type == FLAG_MOUNTS)
        return add_mount(flag, text, list);
    if (flag->type == FLAG_WORDS)
        return add_words(flag, text, list);
    return check_stored(flag, json_array_append_new(list, json_string(text)));
}

static int add_pair(const struct flag *flag, const char *text, json_t *object)
{
    const char *equals = strchrnul(text, '=');
    AUTO_FREE char *key = xstrndup(text, (size_t)(equals - text));
    if (!*equals && flag->type == FLAG_LABELS)
        return report_failure("--%s takes KEY=VALUE, not `%s`", flag->name, text);

    const char *value = *equals ? equals + 1 : getenv(key);
    if (!value)
        return report_failure("--%s names `%s`, which is not set: export it, or give NAME=VALUE",
                              flag->name, key);
    return check_stored(flag, json_object_set_new(object, key, json_string(value)));
}

static json_t *collection(json_t *values, const char *param, json_t *(*make)(void))
{
    if (!json_object_get(values, param))
        json_object_set_new(values, param, xcheck(make()));
    return json_object_get(values, param);
}

int flag_store(const struct flag *flag, const char *text, json_t *values)
{
    AUTO_FREE char *param = param_name(flag);
    json_t *value = NULL;
    switch (flag->type) {
    case FLAG_ON:
        if (strcmp(text, "true") != 0 && strcmp(text, "false") != 0)
            return report_failure("--%s takes `true` or `false`, not `%s`", flag->name, text);
        value = json_boolean(strcmp(text, "true") == 0);
        break;
    case FLAG_TEXT:
        value = json_string(text);
        break;
    case FLAG_NUMBER:
        value = number_or_string(text);
        break;
    case FLAG_FILE:
        value = json_string_nocheck(text);
        break;
    case FLAG_FOLDER:
        value = folder_value(text);
        break;
    case FLAG_LIST:
    case FLAG_WORDS:
    case FLAG_MOUNTS:
        return add_items(flag, text, collection(values, param, json_array));
    case FLAG_LABELS:
    case FLAG_ENVIRON:
        return add_pair(flag, text, collection(values, param, json_object));
    }
    return check_stored(flag, json_object_set_new(values, param, value));
}

void flag_copy_values(const struct flag *flags, const json_t *values, json_t *params)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        AUTO_FREE char *param = param_name(flag);
        json_t *value = json_object_get(values, param);
        if (value)
            json_object_set(params, param, value);
    }
}
