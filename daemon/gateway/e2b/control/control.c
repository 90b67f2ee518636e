#include "daemon/gateway/e2b/control/control.h"

#include <string.h>

#include "daemon/gateway/e2b/control/routes.h"

static void refuse_unserved(struct request *request)
{
    request_refuse(
        request, error_new(ERROR_UNSUPPORTED, "this part of E2B's API is not served by sandboxd"));
}

static const struct request_route routes[] = {
    {"POST", "/sandboxes", control_create},
    {"POST", "/v2/sandboxes", control_create},
    {"GET", "/sandboxes", control_list_running},
    {"GET", "/v2/sandboxes", control_list},
    {"POST", "/sandboxes/*/connect", control_connect},
    {"POST", "/v2/sandboxes/*/connect", control_connect},
    {"POST", "/sandboxes/*/resume", control_connect},
    {"POST", "/sandboxes/*/fork", control_fork},
    {"POST", "/sandboxes/*/pause", control_pause},
    {"POST", "/sandboxes/*/timeout", control_set_timeout},
    {"POST", "/sandboxes/*/refreshes", control_refresh},
    {"POST", "/sandboxes/*/snapshots", control_snapshot},
    {"PUT", "/sandboxes/*/network", control_update_network},
    {"PUT", "/sandboxes/*/paused-retention", control_set_retention},
    {"GET", "/sandboxes/*/metrics", control_metrics},
    {"GET", "/sandboxes/*/logs", refuse_unserved},
    {"GET", "/sandboxes/metrics", refuse_unserved},
    {"GET", "/sandboxes/*", control_get},
    {"DELETE", "/sandboxes/*", control_kill},
    {"GET", "/snapshots", control_list_snapshots},
    {"DELETE", "/templates/*", control_delete_snapshot},
    {0},
};

/* A name has one type, whichever body it is in. */
static const struct request_field fields[] = {
    {"allow_internet_access", JSON_TRUE},
    {"autoPause", JSON_TRUE},
    {"autoPauseMemory", JSON_TRUE},
    {"count", JSON_REAL},
    {"cpuCount", JSON_REAL},
    {"duration", JSON_REAL},
    {"envVars", JSON_OBJECT},
    {"iam", JSON_OBJECT},
    {"mcp", JSON_OBJECT},
    {"memory", JSON_TRUE},
    {"memoryMB", JSON_REAL},
    {"metadata", JSON_OBJECT},
    {"name", JSON_STRING},
    {"network", JSON_OBJECT},
    {"pausedRetentionSeconds", JSON_REAL},
    {"templateID", JSON_STRING},
    {"timeout", JSON_REAL},
    {"volumeMounts", JSON_ARRAY},
    {0},
};

/* By the first part of the path, after any version. */
static const struct {
    const char *name;
    const char *remedy;
} unserved[] = {
    {"templates", "templates are not built here: put an image in a profile, or take a snapshot"},
    {"volumes", "volumes are not served: use a snapshot, or a profile's `mounts`"},
    {"secrets", "secrets are not served: use `envs`, or a profile's `forward_env`"},
    {"files", "signed URLs are not served: use the SDK's `files.read` and `files.write`"},
    {"sandboxes"},
    {"snapshots"},
    {"unstable"},
    {"teams"},
    {"nodes"},
    {"events"},
    {"api-keys"},
    {"access-tokens"},
};

static void refuse_unknown(struct request *request, const char *path)
{
    if (strncmp(path, "/v", 2) == 0 && path[2] >= '0' && path[2] <= '9')
        path += strlen("/v2");
    path += strspn(path, "/");
    for (size_t i = 0; i < COUNT_OF(unserved); i++) {
        size_t length = strlen(unserved[i].name);

        if (length != strcspn(path, "/") || strncmp(path, unserved[i].name, length) != 0)
            continue;
        if (unserved[i].remedy)
            request_refuse(request, error_new(ERROR_UNSUPPORTED, "%s", unserved[i].remedy));
        else
            refuse_unserved(request);
        return;
    }
    request_refuse(request, error_new(ERROR_NOT_FOUND, "there is no such path: calls go to /rpc"));
}

void control_serve(struct request *request)
{
    if (!request_route(request, routes, fields))
        refuse_unknown(request, exchange_path(request->exchange));
}
