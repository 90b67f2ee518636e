#include "daemon/sandbox/group_names.h"

#include <string.h>

#include "daemon/sandbox/sandbox_private.h"
#include "daemon/settings/value.h"

/* With names of 253 bytes, this many still fit one variable. */
#define MAX_NAMES 500

static bool are_together(const struct sandbox *one, const struct sandbox *other)
{
    return caller_same(one->lease.owner, other->lease.owner) && other->lease.settings->group &&
           strcmp(one->lease.settings->group, other->lease.settings->group) == 0;
}

void group_names_add(struct sandbox *sandbox)
{
    struct sandbox *other;

    if (!sandbox->lease.settings->group)
        return;
    LIST_FOREACH(other, &sandbox->shared->grouped, in_group) {
        if (are_together(sandbox, other) &&
            json_array_size(other->lease.settings->allow_hosts) > 0) {
            other->env_changed = true;
            timer_wake(other->advance);
        }
    }
    LIST_INSERT_HEAD(&sandbox->shared->grouped, sandbox, in_group);
    sandbox->is_grouped = true;
}

void group_names_remove(struct sandbox *sandbox)
{
    if (TAKE_LEAVING(sandbox->is_grouped, false))
        LIST_REMOVE(sandbox, in_group);
}

static void add_name(json_t *names, const json_t *name)
{
    if (json_is_string(name) && json_array_size(names) < MAX_NAMES && !value_list_has(names, name))
        json_array_append(names, (json_t *)name);
}

json_t *group_names_unproxied(const struct sandbox *sandbox)
{
    const struct settings *settings = sandbox->lease.settings;
    json_t *names = xcheck(json_array());
    const struct sandbox *other;

    add_name(names, settings_value(settings, "hostname"));
    if (!settings->group || json_array_size(settings->allow_hosts) == 0)
        return names;
    json_array_extend(names, sandbox->shared->config->group_subnets);
    LIST_FOREACH(other, &sandbox->shared->grouped, in_group) {
        if (!are_together(sandbox, other))
            continue;
        add_name(names, settings_value(other->lease.settings, "hostname"));
        for (size_t i = 0; i < json_array_size(other->lease.settings->aliases); i++)
            add_name(names, json_array_get(other->lease.settings->aliases, i));
    }
    return names;
}
