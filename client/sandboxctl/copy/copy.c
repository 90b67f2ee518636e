#include "client/sandboxctl/copy/copy.h"

#include <string.h>

#include "client/sandboxctl/report.h"
#include "protocol/utf8.h"

const struct flag copy_flags[] = {
    {"user", 'u', FLAG_TEXT, "USER", "act with this user's rights in the sandbox"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

const struct flag copy_folder_flags[] = {
    {"exclude", 0, FLAG_LIST, "PATTERN", "leave out what matches in a folder; may be repeated"},
    {0},
};

bool copy_is_text(const char *text)
{
    return utf8_valid_prefix((const uint8_t *)text, strlen(text)) == strlen(text);
}

json_t *copy_params(const struct invocation *invocation)
{
    json_t *params = xcheck(json_pack("{s:i, s:s}", "timeout", 0, "encoding", "base64"));
    flag_copy_values(copy_flags, invocation->values, params);
    return params;
}

const char *copy_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    return !*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? NULL : name;
}

const char *copy_remote_base_name(const char *path)
{
    return strcmp(path, "~") == 0 ? NULL : copy_base_name(path);
}

char *copy_join(const char *folder, const char *name)
{
    size_t size = strlen(folder);
    return xasprintf("%s%s%s", folder, size == 0 || folder[size - 1] == '/' ? "" : "/", name);
}

char *copy_trim_slashes(const char *path)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    return xstrndup(path, size);
}

bool copy_goes_inside(const char *target)
{
    return *target && target[strlen(target) - 1] == '/';
}

bool copy_error_is(const struct sandboxd_error *error, const char *name)
{
    const char *actual = json_string_value(json_object_get(sandboxd_error_data(error), "errno"));
    return actual && strcmp(actual, name) == 0;
}

/* A full disk would fail every file that follows in the same way. */
bool copy_error_concerns_one_file(const struct sandboxd_error *error)
{
    return strcmp(sandboxd_error_kind(error), "file_error") == 0 &&
           !copy_error_is(error, "ENOSPC") && !copy_error_is(error, "EDQUOT");
}

const char *copy_folder_in_error(const struct sandboxd_error *error)
{
    if (!copy_error_is(error, "EISDIR"))
        return NULL;
    return json_string_value(json_object_get(sandboxd_error_data(error), "path"));
}
