#include "daemon/backend/docker/container/refusal.h"

#include <string.h>

/* Docker's words, and Podman's. Only the engine can tell: the daemon may see other files. */
static bool blames_host_path(const char *words)
{
    return strstr(words, "for type \"bind\"") || strstr(words, "statfs /");
}

struct error *refusal_explain(const struct engine_reply *reply, const struct container_spec *spec)
{
    if (!reply->error)
        return *reply_string(reply->json, "Id") ? NULL : reply_lacks("an id");
    if (reply->status != 0 && blames_host_path(reply->error->message))
        return error_param(ERROR_INVALID_PARAMS, "mounts",
                           "`mounts` needs host paths that exist (%s): make that one first, or "
                           "correct it",
                           reply->error->message);
    if (reply->status == REPLY_NOT_FOUND)
        return error_new(ERROR_IMAGE_NOT_FOUND, "the image %s was removed just now (%s)",
                         spec->settings->image ? spec->settings->image : spec->image->id,
                         reply->error->message);
    return error_copy(reply->error);
}

struct error *refusal_explain_start(const char *words)
{
    if (strstr(words, "could not select device driver") || strstr(words, "GPU vendor"))
        return error_param(ERROR_UNSUPPORTED, "gpus",
                           "the engine has no driver for GPUs (%s): install the vendor's container "
                           "toolkit, or leave out `gpus`",
                           words);
    if (strstr(words, "no available IPv4 addresses"))
        return error_new(ERROR_CAPACITY,
                         "the sandbox's group or network is full (%s): clean up one of its "
                         "sandboxes",
                         words);
    return NULL;
}
