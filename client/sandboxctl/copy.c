#include "client/sandboxctl/copy.h"

#include <string.h>

#include "client/sandboxctl/report.h"

const struct flag copy_flags[] = {
    {"user", 'u', FLAG_TEXT, "USER", "act with this user's rights in the sandbox"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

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

int copy_refuse_folder(const char *path)
{
    return report_failure("`%s` is a folder, and copying folders is not supported: "
                          "pipe tar through `sandboxctl exec -i`",
                          path);
}

const char *copy_folder_in_error(const struct sandboxd_error *error)
{
    const json_t *data = sandboxd_error_data(error);
    const char *number = json_string_value(json_object_get(data, "errno"));
    if (!number || strcmp(number, "EISDIR") != 0)
        return NULL;
    return json_string_value(json_object_get(data, "path"));
}
