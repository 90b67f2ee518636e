#include "daemon/settings/host_pattern.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "daemon/settings/port.h"

#define MAX_LABEL 63

struct host_pattern {
    char host[HOST_PATTERN_MAX_HOST + 1];
    uint16_t port; /* 0 stands for 80 and 443 */
};

static bool split_pattern(const char *text, struct host_pattern *pattern)
{
    const char *colon = strchrnul(*text == '[' ? strchrnul(text, ']') : text, ':');
    size_t length = (size_t)(colon - text);

    *pattern = (struct host_pattern){0};
    if (length > 1 && text[length - 1] == '.' && text[length - 2] != '*')
        length--;
    if (length > HOST_PATTERN_MAX_HOST)
        return false;
    for (size_t i = 0; i < length; i++)
        pattern->host[i] = (char)tolower((unsigned char)text[i]);
    return !*colon || port_read_number(colon + 1, strlen(colon + 1), &pattern->port);
}

static bool is_number(const char *label)
{
    bool is_hex = strncmp(label, "0x", 2) == 0;
    const char *digits = is_hex ? label + 2 : label;

    return !digits[strspn(digits, is_hex ? VALUE_DIGITS "abcdef" : VALUE_DIGITS)];
}

static bool is_domain(const char *label)
{
    for (;;) {
        size_t length = strspn(label, VALUE_LOWER VALUE_DIGITS "-_");

        if (length == 0 || length > MAX_LABEL || label[0] == '-' || label[length - 1] == '-')
            return false;
        /* Resolvers read a name that ends in a number, such as `127.1`, as an address. */
        if (label[length] != '.')
            return !label[length] && !is_number(label);
        label += length + 1;
    }
}

/* Rewrites `[ADDRESS]` in its shortest spelling. */
static bool tidy_ipv6(struct host_pattern *pattern)
{
    char *last = pattern->host + strlen(pattern->host) - 1;
    struct in6_addr address;

    if (*last != ']')
        return false;
    *last = '\0';
    if (inet_pton(AF_INET6, pattern->host + 1, &address) != 1)
        return false;
    inet_ntop(AF_INET6, &address, pattern->host + 1, INET6_ADDRSTRLEN);
    pattern->host[strlen(pattern->host) + 1] = '\0';
    pattern->host[strlen(pattern->host)] = ']';
    return true;
}

static bool tidy_host(struct host_pattern *pattern)
{
    const char *host = pattern->host;
    struct in_addr address;

    if (*host == '[')
        return tidy_ipv6(pattern);
    return inet_pton(AF_INET, host, &address) == 1 ||
           is_domain(strncmp(host, "*.", 2) ? host : host + 2);
}

static struct error *parse(const char *name, const json_t *value, bool any_host, json_t **result)
{
    struct host_pattern pattern;
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;
    if (!split_pattern(text, &pattern) ||
        !((any_host && !strcmp(pattern.host, "*")) || tidy_host(&pattern)))
        return value_error(
            name, "cannot take `%s`: write `example.org`, `*.example.com` or `host:8443`", text);
    *result = pattern.port ? xcheck(json_sprintf("%s:%d", pattern.host, pattern.port))
                           : value_new_text(pattern.host);
    return NULL;
}

static struct error *parse_pattern(const char *name, const json_t *value, json_t **result)
{
    return parse(name, value, false, result);
}

static struct error *parse_policy_pattern(const char *name, const json_t *value, json_t **result)
{
    return parse(name, value, true, result);
}

static bool covers_host(const char *wide, const char *narrow)
{
    if (*wide != '*')
        return !strcmp(wide, narrow);

    size_t suffix = strlen(wide + 1);
    size_t length = strlen(narrow);
    return length > suffix && !strcmp(narrow + length - suffix, wide + 1);
}

static bool is_covered(const json_t *patterns, const char *host, uint16_t port)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        struct host_pattern wide;

        if (split_pattern(json_string_value(json_array_get(patterns, i)), &wide) &&
            (wide.port ? wide.port == port : port == 80 || port == 443) &&
            covers_host(wide.host, host))
            return true;
    }
    return false;
}

bool host_pattern_covered(const json_t *patterns, const char *pattern)
{
    struct host_pattern narrow;

    if (!split_pattern(pattern, &narrow) || !tidy_host(&narrow))
        return false;
    if (narrow.port)
        return is_covered(patterns, narrow.host, narrow.port);
    return is_covered(patterns, narrow.host, 80) && is_covered(patterns, narrow.host, 443);
}

bool host_pattern_read_destination(const char *text, uint16_t default_port,
                                   struct destination *destination)
{
    struct host_pattern pattern;

    if (*text == '*' || !split_pattern(text, &pattern) || !tidy_host(&pattern))
        return false;
    memcpy(destination->host, pattern.host, sizeof(destination->host));
    destination->port = pattern.port ? pattern.port : default_port;
    return destination->port != 0;
}

bool host_pattern_admits(const json_t *patterns, const struct destination *destination)
{
    return is_covered(patterns, destination->host, destination->port);
}

bool host_pattern_names(const json_t *patterns, const char *host)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        struct host_pattern pattern;

        if (split_pattern(json_string_value(json_array_get(patterns, i)), &pattern) &&
            !strcmp(pattern.host, host))
            return true;
    }
    return false;
}

const struct value_kind host_pattern_list = {.shape = SHAPE_SET, .parse = parse_pattern};
const struct value_kind host_pattern_policy_list = {.shape = SHAPE_SET,
                                                    .parse = parse_policy_pattern};
