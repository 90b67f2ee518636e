#include "daemon/settings/tmpfs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/settings/path.h"

#define SIZE_OPTION "size="

/* The upper bound keeps the sum of a whole list in range. */
static const struct value_range sizes = {.least = 4096, .most = UINT64_C(1) << 50};

struct tmpfs tmpfs_split(char *text)
{
    struct tmpfs tmpfs = {.target = strsep(&text, ":")};

    if (text && !strncmp(text, SIZE_OPTION, strlen(SIZE_OPTION)))
        tmpfs.size = strtoull(text + strlen(SIZE_OPTION), NULL, 10);
    tmpfs.noexec = text && strstr(text, "noexec");
    return tmpfs;
}

static struct error *read_size(const char *name, const char *text, uint64_t *size)
{
    json_auto_t *given = value_new_text(text);
    json_auto_t *bytes = NULL;
    struct error *error = value_parse_size(name, given, sizes, &bytes);

    *size = (uint64_t)json_integer_value(bytes);
    return error;
}

static struct error *read_option(const char *name, const char *option, struct tmpfs *tmpfs)
{
    if (!strncmp(option, SIZE_OPTION, strlen(SIZE_OPTION)))
        return read_size(name, option + strlen(SIZE_OPTION), &tmpfs->size);
    if (!strcmp(option, "noexec") || !strcmp(option, "exec")) {
        tmpfs->noexec = !strcmp(option, "noexec");
        return NULL;
    }
    /* Every tmpfs has these. */
    if (!strcmp(option, "rw") || !strcmp(option, "nosuid") || !strcmp(option, "nodev"))
        return NULL;
    return value_error(name, "cannot take the option `%s`: give `size=SIZE`, `exec` or `noexec`",
                       option);
}

static json_t *make_item(const char *target, struct tmpfs tmpfs)
{
    if (tmpfs.size)
        return xcheck(json_sprintf("%s:" SIZE_OPTION "%" PRIu64 "%s", target, tmpfs.size,
                                   tmpfs.noexec ? ",noexec" : ""));
    return xcheck(json_sprintf("%s%s", target, tmpfs.noexec ? ":noexec" : ""));
}

static struct error *parse_tmpfs(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;

    AUTO_FREE char *copy = xstrdup(text);
    AUTO_FREE char *target = NULL;
    char *options = copy;
    struct tmpfs tmpfs = {.target = strsep(&options, ":")};

    if (strchr(tmpfs.target, ','))
        return value_error(name, "cannot take `%s`: write it as `/cache:size=256m,noexec`", text);
    error = path_parse_target(name, tmpfs.target, &target);
    for (char *option; !error && (option = strsep(&options, ","));)
        error = read_option(name, option + strspn(option, " "), &tmpfs);
    if (!error)
        *result = make_item(target, tmpfs);
    return error;
}

static bool starts_tmpfs(const char *piece)
{
    return *piece == '/';
}

const struct value_kind tmpfs_list = {
    .shape = SHAPE_BAG, .parse = parse_tmpfs, .starts_item = starts_tmpfs};
