#include "daemon/gateway/e2b/target.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/key_text.h"
#include "protocol/text.h"

#define ID_HEADER "E2b-Sandbox-Id"
#define PORT_HEADER "E2b-Sandbox-Port"
#define TRAFFIC_HEADER "E2B-Traffic-Access-Token"
#define DIGITS "0123456789"

/* A server in the sandbox may have a use of its own for some of these headers. */
static const char *find_key(const struct exchange *exchange)
{
    const char *offers[] = {exchange_header(exchange, "X-Access-Token"),
                            exchange_header(exchange, TRAFFIC_HEADER),
                            exchange_header(exchange, "X-API-KEY"), exchange_bearer(exchange)};
    const char *any = NULL;

    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        if (offers[i] && key_text_digits(offers[i]))
            return offers[i];
        any = any ? any : offers[i];
    }
    return any;
}

/* `PORT-ID.DOMAIN`, but not a name that spells an address, such as `10-0-0-1.example.org`. */
static const char *id_in_host(const char *host)
{
    size_t digits = host ? strspn(host, DIGITS) : 0;

    if (digits == 0 || host[digits] != '-')
        return NULL;

    const char *id = host + digits + 1;
    return strspn(id, DIGITS "-") < strcspn(id, ".:") ? id : NULL;
}

bool target_is_named(const struct exchange *exchange)
{
    return id_in_host(exchange_header(exchange, "Host")) || exchange_header(exchange, ID_HEADER);
}

static struct error *fill(struct target *target, const char *id, size_t id_length, const char *port,
                          char after_port)
{
    unsigned long number = port ? strtoul(port, NULL, 10) : TARGET_ENVD_PORT;

    if (id_length == 0 || id_length > TARGET_MAX_ID_LENGTH)
        return error_new(ERROR_INVALID_PARAMS, "a sandbox's id has 1 to %d bytes",
                         TARGET_MAX_ID_LENGTH);
    if (number == 0 || number > UINT16_MAX || (port && port[strspn(port, DIGITS)] != after_port))
        return error_new(ERROR_INVALID_PARAMS, "a sandbox's port is a number from 1 to 65535");
    memcpy(target->task_id, id, id_length);
    target->port = (uint16_t)number;
    return NULL;
}

/* `Host` comes first, so that a page cannot reach beyond its own origin with a header. */
struct error *target_read(const struct exchange *exchange, struct target *target)
{
    const char *host = exchange_header(exchange, "Host");
    const char *id = id_in_host(host);

    *target = (struct target){.is_in_host = id != NULL, .key = find_key(exchange)};
    if (id)
        return fill(target, id, strcspn(id, ".:"), host, '-');
    id = exchange_header(exchange, ID_HEADER);
    return id ? fill(target, id, strlen(id), exchange_header(exchange, PORT_HEADER), '\0') : NULL;
}

struct error *target_check(const struct target *target, const json_t *identity)
{
    const char *own = json_string_value(json_object_get(identity, "task_id"));

    if (!own || strcmp(own, target->task_id) == 0)
        return NULL;
    return error_new(ERROR_UNAUTHENTICATED, "a sandbox's token reaches only that sandbox's ports");
}

struct error *target_explain(const struct target *target, const struct error *error)
{
    bool is_its_token = target->key && key_text_is_for_task(target->key, target->task_id);

    if (is_its_token &&
        (error->kind == ERROR_UNAUTHENTICATED || error->kind == ERROR_TASK_NOT_FOUND))
        return error_new(ERROR_SANDBOX_LOST, "The sandbox was not found, or its token has ended");
    if (error->kind == ERROR_SANDBOX_LOST)
        return error_new(ERROR_SANDBOX_LOST, "The sandbox was not found (%s)", error->message);
    return error_copy(error);
}

bool target_owns_header(const char *name, const char *value)
{
    if (strcasecmp(name, ID_HEADER) == 0 || strcasecmp(name, PORT_HEADER) == 0 ||
        strcasecmp(name, TRAFFIC_HEADER) == 0)
        return true;
    for (; *value; value++)
        if (key_text_digits(value))
            return true;
    return false;
}

json_t *target_variables(const struct target *target, json_t *own)
{
    json_t *variables = xcheck(json_pack("{ss so}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
                                         text_to_json(target->task_id)));

    json_object_update(variables, own);
    return variables;
}
