#include "daemon/gateway/e2b/control/template.h"

#include <string.h>

#include "protocol/memory.h"

#define DEFAULT_PROFILE "e2b"
#define DEFAULT_TEMPLATE "base"

static char *without_tag(const char *template)
{
    const char *tag = strrchr(template, ':');

    if (tag && (strcmp(tag, ":default") == 0 || strcmp(tag, ":latest") == 0))
        return xstrndup(template, (size_t)(tag - template));
    return xstrdup(template);
}

bool template_is_default(const char *template)
{
    AUTO_FREE char *name = without_tag(template);

    return strcmp(name, DEFAULT_TEMPLATE) == 0 || strcmp(name, "code-interpreter-v1") == 0;
}

char *template_resolve(const char *template)
{
    return template_is_default(template) ? xstrdup(DEFAULT_PROFILE) : without_tag(template);
}

const char *template_of(const json_t *sandbox)
{
    const json_t *snapshot = json_object_get(sandbox, "snapshot");

    return json_string_value(snapshot ? snapshot : json_object_get(sandbox, "profile"));
}

const char *template_alias(const json_t *sandbox)
{
    const char *template = template_of(sandbox);

    return strcmp(template, DEFAULT_PROFILE) == 0 ? DEFAULT_TEMPLATE : template;
}
