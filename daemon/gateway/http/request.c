/* The parts of an exchange's request. */
#include <stdlib.h>
#include <string.h>

#include "daemon/gateway/http/exchange_private.h"

#define BEARER "Bearer "

struct visit {
    exchange_field_fn *visit;
    void *context;
};

const char *exchange_method(const struct exchange *exchange)
{
    return exchange->method;
}

const char *exchange_target(const struct exchange *exchange)
{
    return exchange->peer->target;
}

const char *exchange_path(const struct exchange *exchange)
{
    return exchange->path;
}

bool exchange_is_encrypted(const struct exchange *exchange)
{
    return exchange->peer->tls;
}

uint64_t exchange_body_size(const struct exchange *exchange)
{
    return exchange->body_size;
}

static const char *look_up(const struct exchange *exchange, enum MHD_ValueKind kind,
                           const char *name)
{
    const char *value;
    size_t size;

    if (MHD_lookup_connection_value_n(exchange->peer->connection, kind, name, strlen(name), &value,
                                      &size) == MHD_NO)
        return NULL;
    if (!value)
        return "";
    return strlen(value) == size ? value : NULL;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return look_up(exchange, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const struct exchange *exchange, const char *name)
{
    return look_up(exchange, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result visit_field(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_size, const char *value, size_t size)
{
    const struct visit *visit = context;

    (void)kind;
    if (strlen(name) == name_size && (!value || strlen(value) == size))
        visit->visit(visit->context, name, value ? value : "");
    return MHD_YES;
}

void exchange_each_header(const struct exchange *exchange, exchange_field_fn *visit, void *context)
{
    MHD_get_connection_values_n(exchange->peer->connection, MHD_HEADER_KIND, visit_field,
                                &(struct visit){visit, context});
}

void exchange_each_parameter(const struct exchange *exchange, exchange_field_fn *visit,
                             void *context)
{
    MHD_get_connection_values_n(exchange->peer->connection, MHD_GET_ARGUMENT_KIND, visit_field,
                                &(struct visit){visit, context});
}

const char *exchange_bearer(const struct exchange *exchange)
{
    const char *value = exchange_header(exchange, "Authorization");

    if (!value || strncasecmp(value, BEARER, strlen(BEARER)) != 0)
        return NULL;
    value += strlen(BEARER);
    return value + strspn(value, " ");
}

static void count_framing(void *context, const char *name, const char *value)
{
    size_t *count = context;

    (void)value;
    *count += strcasecmp(name, "Content-Length") == 0 || strcasecmp(name, "Transfer-Encoding") == 0;
}

/* The library takes the first of several, where a proxy in front might take another. */
bool request_measure_body(struct exchange *exchange)
{
    const char *encoding = exchange_header(exchange, "Transfer-Encoding");
    const char *length = exchange_header(exchange, "Content-Length");
    size_t count = 0;

    exchange_each_header(exchange, count_framing, &count);
    exchange->body_size = EXCHANGE_UNKNOWN_SIZE;
    if (count > 1)
        return false;
    if (encoding)
        return strcasecmp(encoding, "chunked") == 0;
    exchange->body_size = length ? strtoull(length, NULL, 10) : 0;
    return true;
}
