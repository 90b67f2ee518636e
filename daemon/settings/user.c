#include "daemon/settings/user.h"

#include <inttypes.h>
#include <string.h>

#define MAX_ID INT32_MAX /* the engine's */
#define MAX_NAME 64

/* A new string, or NULL. Numbers lose their leading zeros, so that `00` is seen to be root. */
static char *tidy_part(const char *part)
{
    size_t length = strlen(part);
    uint64_t id;

    if (strspn(part, VALUE_DIGITS) == length)
        return value_read_digits(part, length, MAX_ID, &id) ? xasprintf("%" PRIu64, id) : NULL;
    if (length > MAX_NAME || *part == '-' || strspn(part, VALUE_ALPHANUMERIC "_.-@$") < length)
        return NULL;
    return xstrdup(part);
}

static struct error *parse_user(const char *name, const json_t *value, json_t **result)
{
    AUTO_FREE char *text = NULL;
    struct error *error = value_get_text_or_digits(name, value, &text);

    if (error)
        return error;

    char *rest = text;
    AUTO_FREE char *user = tidy_part(strsep(&rest, ":"));
    AUTO_FREE char *group = rest ? tidy_part(rest) : NULL;

    if (!user || (rest && !group))
        return value_error(name, "must be a name, a uid up to %d, or uid:gid", MAX_ID);
    *result = group ? xcheck(json_sprintf("%s:%s", user, group)) : value_new_text(user);
    return NULL;
}

bool user_is_root(const char *user)
{
    AUTO_FREE char *name = xstrndup(user, strcspn(user, ":"));

    return !strcmp(name, "root") || !strcmp(name, "0");
}

bool user_is_numeric(const char *user)
{
    return strchr(user, ':') && !user[strspn(user, VALUE_DIGITS ":")];
}

const struct value_kind user_kind = {.shape = SHAPE_TEXT, .parse = parse_user};
