#include "daemon/methods/recipe.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/config/policy.h"
#include "daemon/log.h"

static struct error *unknown_profile(const struct config *config, const char *name)
{
    AUTO_BUFFER struct buffer names = {0};

    for (size_t i = 0; i < config->profile_count; i++) {
        buffer_append(&names, ", ", i > 0 ? 2 : 0);
        buffer_append(&names, config->profiles[i].name, strlen(config->profiles[i].name));
    }
    return error_param(ERROR_INVALID_PARAMS, "profile",
                       "there is no profile \"%s\"; use one of %.*s", name, (int)names.size,
                       (const char *)names.data);
}

struct error *recipe_from_call(const struct service *service, const struct call *call,
                               struct recipe *recipe)
{
    const struct config *config = service->config;
    const char *name = call_string(call, "profile", config->default_profile);
    const struct profile *profile = config_profile(config, name);
    struct caller caller = {call_uid(call), call_gid(call)};
    struct error *error;

    if (!profile)
        return unknown_profile(config, name);
    recipe->profile = xstrdup(name);
    if ((error = settings_layer_from_params(call_params(call), &recipe->layer)) ||
        (error = settings_apply(profile->settings, recipe->layer, &recipe->settings)))
        return error;
    if ((error = policy_check(config, caller, profile, recipe->layer, recipe->settings))) {
        log_info("refused %s for uid %u: %s", call_method(call)->name, caller.uid, error->message);
        return error;
    }
    return NULL;
}

void recipe_clear(struct recipe *recipe)
{
    free(recipe->profile);
    json_decref(recipe->layer);
    settings_unref(recipe->settings);
    *recipe = (struct recipe){0};
}
