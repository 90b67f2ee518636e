#include "daemon/settings/port.h"

#include <string.h>
#include <strings.h>

bool port_read_number(const char *text, size_t length, uint16_t *number)
{
    uint64_t wide;

    if (!value_read_digits(text, length, UINT16_MAX, &wide) || wide == 0)
        return false;
    *number = (uint16_t)wide;
    return true;
}

static bool read_port(const char *text, struct port *port)
{
    const char *colon = strchr(text, ':');
    const char *inner = colon ? colon + 1 : text;
    const char *protocol = strchrnul(inner, '/');

    if (colon && !port_read_number(text, (size_t)(colon - text), &port->host_port))
        return false;
    port->udp = !strcasecmp(protocol, "/udp");
    return port_read_number(inner, (size_t)(protocol - inner), &port->port) &&
           (!*protocol || port->udp || !strcasecmp(protocol, "/tcp"));
}

struct port port_from_json(const json_t *item)
{
    struct port port = {0};

    read_port(json_string_value(item), &port);
    return port;
}

static struct error *parse_port(const char *name, const json_t *value, json_t **result)
{
    AUTO_FREE char *text = NULL;
    struct port port = {0};
    struct error *error = value_get_text_or_digits(name, value, &text);

    if (error)
        return error;
    if (!read_port(text, &port))
        return value_error(name,
                           "cannot take `%s`: write `8080`, `8080/udp` or `9000:8080`, with "
                           "numbers from 1 to 65535",
                           text);

    const char *protocol = port.udp ? "/udp" : "";
    *result = xcheck(port.host_port ? json_sprintf("%d:%d%s", port.host_port, port.port, protocol)
                                    : json_sprintf("%d%s", port.port, protocol));
    return NULL;
}

const struct value_kind port_list = {.shape = SHAPE_SET, .parse = parse_port};
