#include "daemon/gateway/e2b/control/network.h"

#include <string.h>

#include "daemon/gateway/e2b/control/routes.h"
#include "daemon/gateway/e2b/control/sandbox_info.h"

#define EVERYTHING "0.0.0.0/0"

static const struct request_field fields[] = {
    {"allowOut", JSON_ARRAY},     {"denyOut", JSON_ARRAY},
    {"egressProxy", JSON_OBJECT}, {"exposeLocalhostPorts", JSON_TRUE},
    {"httpsPorts", JSON_ARRAY},   {"maskRequestHost", JSON_STRING},
    {"rules", JSON_OBJECT},       {0},
};

static bool has_everything(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *entry = json_string_value(json_array_get(list, i));

        if (entry && strcmp(entry, EVERYTHING) == 0)
            return true;
    }
    return false;
}

static bool is_open(const json_t *settings)
{
    return strcmp(json_string_value(json_object_get(settings, "network")), "none") != 0;
}

static struct error *check_served(const json_t *network)
{
    static const char *const names[] = {"egressProxy", "httpsPorts", "maskRequestHost", "rules"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *value = json_object_get(network, names[i]);

        if (json_object_size(value) + json_array_size(value) + json_string_length(value) > 0)
            return error_new(ERROR_UNSUPPORTED, "the network's `%s` is not served: leave it out",
                             names[i]);
    }
    if (json_is_false(json_object_get(network, "exposeLocalhostPorts")))
        return error_new(ERROR_UNSUPPORTED,
                         "`exposeLocalhostPorts` cannot be false, but every port needs the "
                         "sandbox's token: leave it out");
    return NULL;
}

static struct error *add_host(json_t *hosts, const char *entry)
{
    if (!entry)
        return error_new(ERROR_INVALID_PARAMS, "`allowOut` must be a list of strings");

    const char *range = strchrnul(entry, '/');
    bool is_ipv6 = strchr(entry, ':') != strrchr(entry, ':') && *entry != '[';
    if (*range && strcmp(range, is_ipv6 ? "/128" : "/32") != 0)
        return error_new(ERROR_UNSUPPORTED,
                         "ranges of addresses cannot be allowed: name each host in `allowOut`");
    json_array_append_new(hosts,
                          json_sprintf(is_ipv6 ? "[%.*s]" : "%.*s", (int)(range - entry), entry));
    return NULL;
}

/* Leaves `*hosts` NULL unless the request is for only those, which may be none. */
static struct error *read_hosts(const json_t *body, json_t *network, json_t **hosts)
{
    struct error *error;

    if ((error = request_check_fields(network, fields)) || (error = check_served(network)))
        return error;

    const json_t *allowed = json_object_get(network, "allowOut");
    bool denies_all = json_is_false(json_object_get(body, "allow_internet_access")) ||
                      has_everything(json_object_get(network, "denyOut"));
    if (has_everything(allowed) || (!denies_all && json_array_size(allowed) == 0))
        return NULL;
    *hosts = xcheck(json_array());
    for (size_t i = 0; !error && i < json_array_size(allowed); i++)
        error = add_host(*hosts, json_string_value(json_array_get(allowed, i)));
    return error;
}

struct error *network_read(json_t *body, json_t *params)
{
    json_auto_t *hosts = NULL;
    struct error *error = read_hosts(body, json_object_get(body, "network"), &hosts);

    if (!error && hosts)
        json_object_update_new(params,
                               json_pack("{ss sO}", "network", "none", "allow_hosts", hosts));
    return error;
}

/* As in E2B, what is allowed by name wins over what is denied. */
struct error *network_check_outcome(const json_t *body, const json_t *settings)
{
    const json_t *network = json_object_get(body, "network");
    bool reaches_any =
        is_open(settings) || json_array_size(json_object_get(settings, "allow_hosts")) > 0;

    if (!reaches_any || json_array_size(json_object_get(network, "denyOut")) == 0 ||
        json_array_size(json_object_get(network, "allowOut")) > 0)
        return NULL;
    return error_new(ERROR_UNSUPPORTED, "single addresses cannot be denied: deny " EVERYTHING
                                        ", and name in `allowOut` what is needed");
}

json_t *network_describe(const json_t *settings)
{
    json_t *hosts = json_object_get(settings, "allow_hosts");
    json_t *network = json_pack("{sb}", "allowPublicTraffic", false);

    if (!is_open(settings))
        json_object_update_new(network, json_pack("{s[s] sO*}", "denyOut", EVERYTHING, "allowOut",
                                                  json_array_size(hosts) > 0 ? hosts : NULL));
    return json_pack("{sb so}", "allowInternetAccess", is_open(settings), "network", network);
}

/* Whether a sandbox has an interface is fixed at its start. Only its list of hosts can change. */
static struct error *check_update(const json_t *body, const json_t *settings, const json_t *hosts)
{
    if (is_open(settings) && (hosts || json_array_size(json_object_get(body, "denyOut")) > 0))
        return error_new(ERROR_UNSUPPORTED, "a sandbox that started with the whole network keeps "
                                            "it: ask for less when you create one");
    if (!is_open(settings) && !hosts)
        return error_new(ERROR_UNSUPPORTED, "a sandbox that started without the whole network "
                                            "cannot be given it: name hosts in `allowOut`");
    return NULL;
}

static void update_hosts(struct request *request, json_t *sandbox)
{
    json_auto_t *hosts = NULL;
    struct error *error;

    if ((error = read_hosts(request->body, request->body, &hosts)) ||
        (error = check_update(request->body, json_object_get(sandbox, "settings"), hosts)))
        request_refuse(request, error);
    else
        request_call(request, "update",
                     json_pack("{ss sO*}", "task_id", request->id, "allow_hosts", hosts),
                     request_answer_empty);
}

void control_update_network(struct request *request)
{
    sandbox_info_fetch(request, update_hosts);
}
