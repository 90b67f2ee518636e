#include "daemon/backend/docker/network/private_network_create.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/backend/docker/network/bridge.h"
#include "daemon/net/subnet.h"

/* Without it, the host answers at the gateway's address even on an internal network. */
#define NO_ADDRESS_OPTION "com.docker.network.bridge.inhibit_ipv4"
/*
 * The host would still have a link-local IPv6 address there, which NET_RAW is enough to reach. No
 * engine has an option against that, but Linux turns IPv6 off on a device with an MTU below 1280.
 */
#define NO_IPV6_MTU "1276"
#define MAX_SUBNETS_TRIED 4096

struct making {
    struct chain chain;
    struct docker *docker;
    enum owned_kind kind;
    char *name;
    struct subnet_cursor *cursor;
    size_t first;
    size_t refusals;
    json_t *usual; /* for an uplink: the options of the engine's own bridge */
    network_fn *done;
};

static void send_create(struct making *making);

static void making_clear(void *chain)
{
    struct making *making = chain;

    json_decref(making->usual);
}

static void finish(struct making *making, const struct error *error)
{
    const struct network network = {.mode = making->name, .leak = bridge_find_leak(making->usual)};

    making->done(making->chain.context, error, &network);
    chain_free(making);
}

static void on_found(void *context, const struct engine_reply *reply)
{
    struct making *making = context;
    AUTO_ERROR struct error *error =
        bridge_check_found(making->docker, making->kind, making->name, reply);

    finish(making, error);
}

/* Other daemons cut from the same ranges, so only the engine knows which subnets are free. */
static void try_next_subnet(struct making *making)
{
    if (++making->refusals < MIN(subnet_count(making->cursor->ranges), MAX_SUBNETS_TRIED)) {
        send_create(making);
        return;
    }

    AUTO_ERROR struct error *error =
        error_new(ERROR_CAPACITY, "the engine's networks take up all of `group_subnets`: clean up "
                                  "a group, or add a range to that key of [daemon]");

    finish(making, error);
}

static void on_created(void *context, const struct engine_reply *reply)
{
    struct making *making = context;

    if (reply->status == REPLY_CONFLICT) {
        making->chain.step = engine_ask(making->docker->engine, "GET", "/networks/{}", making->name,
                                        on_found, making);
    } else if (reply->error && strstr(reply->error->message, "overlap")) {
        try_next_subnet(making);
    } else {
        making->cursor->next = MAX(making->cursor->next, making->first + making->refusals + 1);
        finish(making, reply->error);
    }
}

static void send_create(struct making *making)
{
    const json_t *ranges = making->cursor->ranges;
    bool is_closed = making->kind == OWNED_GROUP;
    AUTO_FREE char *subnet =
        subnet_at(ranges, (making->first + making->refusals) % subnet_count(ranges));
    const char *mtu = is_closed
                          ? NO_IPV6_MTU
                          : json_string_value(json_object_get(making->usual, BRIDGE_MTU_OPTION));
    json_auto_t *body = xcheck(
        json_pack("{s:s, s:s, s:b, s:b, s:o, s:{s:[{s:s}]}, s:{s:s*, s:s*}}", "Name", making->name,
                  "Driver", "bridge", "CheckDuplicate", true, "Internal", is_closed, "Labels",
                  ownership_labels(&making->docker->ownership), "IPAM", "Config", "Subnet", subnet,
                  "Options", NO_ADDRESS_OPTION, is_closed ? "true" : NULL, BRIDGE_MTU_OPTION, mtu));
    const struct engine_request request = {ENGINE_FOREGROUND, "POST", "/networks/create",
                                           .json = body};

    making->chain.step = engine_call(making->docker->engine, &request, on_created, making);
}

static void on_usual_found(void *context, const struct engine_reply *reply)
{
    struct making *making = context;

    making->usual = json_deep_copy(json_object_get(reply->json, "Options"));
    if (reply->error && reply->status != REPLY_NOT_FOUND)
        finish(making, reply->error);
    else
        send_create(making);
}

struct job *private_network_create(struct docker *docker, enum owned_kind kind, const char *name,
                                   struct subnet_cursor *cursor, network_fn *done, void *context)
{
    struct making *making = chain_new(sizeof(*making), making_clear, NULL, context);

    making->docker = docker;
    making->kind = kind;
    making->name = chain_own(making, xstrdup(name));
    making->cursor = cursor;
    making->first = cursor->next++;
    making->done = done;
    if (kind == OWNED_GROUP)
        send_create(making);
    else
        making->chain.step =
            engine_ask(docker->engine, "GET", "/networks/{}", "bridge", on_usual_found, making);
    return &making->chain.job;
}
