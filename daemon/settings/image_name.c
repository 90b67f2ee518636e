#include "daemon/settings/image_name.h"

#include <fnmatch.h>
#include <string.h>

#include "daemon/settings/settings.h"

#define MAX_NAME 512
#define MAX_PATH 255
#define MAX_TAG 128
#define MIN_DIGEST 64
#define HEXADECIMAL VALUE_DIGITS "abcdef"
#define HUB_LIBRARY "library/"
#define OWN_PREFIX "sandboxd-"
#define BUILD_PREFIX "sandboxd-built/"
#define SNAPSHOT_PREFIX "sandboxd-snapshot/"

/* A name or a pattern, taken apart. The pointers lead into `text`, or to constants. */
struct reference {
    char text[MAX_NAME + 1];
    const char *registry;
    const char *path;
    const char *tag;    /* or NULL */
    const char *digest; /* or NULL */
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static bool made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* The length of the registry's part, without its slash. 0 if there is none. */
static size_t registry_length(const char *name)
{
    size_t length = strcspn(name, "/");

    return name[length] && (strcspn(name, ".:") < length || starts_with(name, "localhost/"))
               ? length
               : 0;
}

static void split(const char *name, struct reference *reference)
{
    char *rest = reference->text;

    *stpncpy(rest, name, MAX_NAME) = '\0';
    reference->registry = registry_length(rest) ? strsep(&rest, "/") : IMAGE_NAME_HUB;
    if (!strcmp(reference->registry, "index." IMAGE_NAME_HUB))
        reference->registry = IMAGE_NAME_HUB;

    char *tag = strsep(&rest, "@");
    reference->path = strsep(&tag, ":");
    reference->tag = tag;
    reference->digest = rest;
}

static const char *short_path(const struct reference *reference)
{
    if (!strcmp(reference->registry, IMAGE_NAME_HUB) && starts_with(reference->path, HUB_LIBRARY) &&
        !strchr(reference->path + strlen(HUB_LIBRARY), '/'))
        return reference->path + strlen(HUB_LIBRARY);
    return reference->path;
}

/* A new string: `path`, with the tag, given or implied, and the digest. */
static char *spell(const struct reference *reference, const char *path)
{
    const char *tag = reference->tag ? reference->tag : reference->digest ? NULL : "latest";

    return xasprintf("%s%s%s%s%s", path, tag ? ":" : "", tag ? tag : "",
                     reference->digest ? "@" : "", reference->digest ? reference->digest : "");
}

char *image_name_registry(const char *name)
{
    struct reference reference;

    split(name, &reference);
    return xstrdup(reference.registry);
}

char *image_name_repository(const char *name)
{
    struct reference reference;

    split(name, &reference);
    return xstrndup(name, (size_t)(reference.path - reference.text) + strlen(reference.path));
}

char *image_name_version(const char *name)
{
    struct reference reference;

    split(name, &reference);
    return xstrdup(reference.digest ? reference.digest : reference.tag ? reference.tag : "latest");
}

bool image_name_may_be_id(const char *name)
{
    return made_of(name, HEXADECIMAL) || starts_with(name, "sha256:") ||
           starts_with(name, "sha384:") || starts_with(name, "sha512:");
}

bool image_name_same(const char *one, const char *other)
{
    struct reference first, second;

    if (image_name_may_be_id(one) || image_name_may_be_id(other))
        return !strcmp(one, other);
    split(one, &first);
    split(other, &second);

    AUTO_FREE char *first_rest = spell(&first, short_path(&first));
    AUTO_FREE char *second_rest = spell(&second, short_path(&second));
    return !strcmp(first.registry, second.registry) && !strcmp(first_rest, second_rest);
}

/* Podman keeps images that were made on the host under `localhost`. */
static bool is_local_with_prefix(const char *name, const char *prefix)
{
    struct reference reference;

    split(name, &reference);
    return (!strcmp(reference.registry, IMAGE_NAME_HUB) ||
            !strcmp(reference.registry, "localhost")) &&
           starts_with(short_path(&reference), prefix);
}

bool image_name_is_snapshot(const char *name)
{
    return is_local_with_prefix(name, SNAPSHOT_PREFIX);
}

char *image_name_of_build(const char *caller, const char *digest)
{
    return xasprintf(BUILD_PREFIX "%s:%.32s", caller, digest);
}

bool image_name_is_build_of(const char *name, const char *caller)
{
    AUTO_FREE char *prefix = image_name_of_build(caller, "");

    return starts_with(name, prefix) && made_of(name + strlen(prefix), HEXADECIMAL);
}

static bool path_matches(const char *pattern, const struct reference *reference, const char *path)
{
    AUTO_FREE char *whole = spell(reference, path);
    bool is_latest = !reference->digest && (!reference->tag || !strcmp(reference->tag, "latest"));

    return !fnmatch(pattern, whole, 0) || (is_latest && !fnmatch(pattern, path, 0));
}

bool image_name_matches(const char *pattern, const char *name)
{
    struct reference wanted, given;

    if (!strchr(pattern, '*'))
        return image_name_same(pattern, name);
    split(pattern, &wanted);
    split(name, &given);
    if (is_local_with_prefix(name, OWN_PREFIX) || (given.digest && !wanted.digest))
        return false;

    size_t registry = registry_length(pattern);
    bool any_registry = !registry && *pattern == '*';
    if (!any_registry && fnmatch(wanted.registry, given.registry, 0) != 0)
        return false;

    const char *rest = registry ? pattern + registry + 1 : pattern;
    const char *path = short_path(&given);
    bool in_library = !strcmp(given.registry, IMAGE_NAME_HUB) && !strchr(path, '/');
    AUTO_FREE char *long_path = xasprintf("%s%s", in_library ? HUB_LIBRARY : "", path);
    return path_matches(rest, &given, path) || path_matches(rest, &given, long_path);
}

/* Runs of letters and digits, joined by `/`, `.`, `_`, `__` or dashes. */
static bool is_path(const char *path)
{
    if (strlen(path) > MAX_PATH)
        return false;
    for (;;) {
        size_t run = strspn(path, VALUE_LOWER VALUE_DIGITS);

        path += run;
        if (run == 0 || !*path)
            return run > 0;
        if (!strchr("/._-", *path))
            return false;
        path += *path == '-' ? strspn(path, "-") : starts_with(path, "__") ? 2 : 1;
    }
}

static bool is_registry(const char *registry)
{
    size_t host = strspn(registry, VALUE_ALPHANUMERIC ".-");

    return strspn(registry, VALUE_ALPHANUMERIC) > 0 && registry[host - 1] != '.' &&
           (!registry[host] ||
            (registry[host] == ':' && made_of(registry + host + 1, VALUE_DIGITS)));
}

static bool is_tag(const char *tag)
{
    return made_of(tag, VALUE_ALPHANUMERIC "_.-") && !strchr(".-", *tag) && strlen(tag) <= MAX_TAG;
}

static bool is_digest(const char *digest)
{
    const char *colon = digest + strspn(digest, VALUE_LOWER VALUE_DIGITS);

    return colon > digest && *colon == ':' && made_of(colon + 1, HEXADECIMAL) &&
           strlen(colon + 1) >= MIN_DIGEST;
}

static bool is_valid(const char *name)
{
    struct reference reference;

    split(name, &reference);
    return strlen(name) <= MAX_NAME && is_registry(reference.registry) && is_path(reference.path) &&
           (!reference.tag || is_tag(reference.tag)) &&
           (!reference.digest || is_digest(reference.digest));
}

struct error *image_name_check(const char *param, const char *name)
{
    if (is_valid(name))
        return NULL;
    return value_error(param,
                       "cannot take `%s`: write [REGISTRY/]NAME[:TAG][@DIGEST], with the name in "
                       "lower case, such as `python:3.12`",
                       name);
}

static struct error *parse_image(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error || (error = image_name_check(name, text)))
        return error;
    *result = image_name_same(text, SETTINGS_DEFAULT_IMAGE) ? value_new_text(SETTINGS_DEFAULT_IMAGE)
                                                            : value_share(value);
    return NULL;
}

static struct error *parse_pattern(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;
    if (!strchr(text, '*'))
        return parse_image(name, value, result);
    if (strlen(text) > MAX_NAME || !made_of(text, VALUE_ALPHANUMERIC "_.-/:@*"))
        return value_error(name, "cannot take `%s`: write an image's name, with `*` for any text",
                           text);
    *result = value_share(value);
    return NULL;
}

const struct value_kind image_name_kind = {
    .shape = SHAPE_TEXT, .parse = parse_image, .same = image_name_same};
const struct value_kind image_name_pattern_list = {.shape = SHAPE_SET, .parse = parse_pattern};
