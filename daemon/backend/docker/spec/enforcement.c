#include "daemon/backend/docker/spec/enforcement.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/text.h"

#define NO_CGROUP "the engine has no cgroup controller for it"
#define NOT_DELEGATED "its cgroup controller is not delegated to the engine"

void enforcement_warn(struct enforcement *enforcement, const char *sentence)
{
    json_array_append_new(enforcement->warnings, text_to_json(sentence));
}

void enforcement_give_up(struct enforcement *enforcement, const char *setting, const char *why)
{
    for (size_t i = 0; i < json_array_size(enforcement->unenforced); i++) {
        if (strcmp(json_string_value(json_array_get(enforcement->unenforced, i)), setting) == 0)
            return;
    }

    AUTO_FREE char *sentence = xasprintf("`%s` is not enforced: %s", setting, why);

    json_array_append_new(enforcement->unenforced, json_string(setting));
    enforcement_warn(enforcement, sentence);
}

/* The engine's words differ from version to version, but always name the resource. */
static const char *limit_named_in(const struct enforcement *enforcement, const char *words)
{
    if (enforcement->cpus > 0 && strcasestr(words, "cpu"))
        return "cpus";
    if (enforcement->memory > 0 && (strcasestr(words, "memory") || strcasestr(words, "swap")))
        return "memory";
    if (enforcement->pids > 0 && strcasestr(words, "pids"))
        return "pids";
    return NULL;
}

static void drop(struct enforcement *enforcement, const char *setting, const char *why)
{
    if (strcmp(setting, "cpus") == 0)
        enforcement->cpus = 0;
    else if (strcmp(setting, "memory") == 0)
        enforcement->memory = 0;
    else
        enforcement->pids = 0;
    enforcement_give_up(enforcement, setting, why);
}

struct enforcement enforcement_plan(const struct settings *settings,
                                    const struct engine_features *features)
{
    double cpus =
        features->cpus > 0 && settings->cpus > features->cpus ? features->cpus : settings->cpus;
    struct enforcement plan = {
        .cpus = cpus,
        .memory = settings->memory,
        .pids = settings->pids,
        .disk = settings->disk,
        .capped_cpus = cpus,
        .unenforced = xcheck(json_array()),
        .warnings = xcheck(json_array()),
    };

    if (plan.cpus > 0 && features->lacks_cpu_limit)
        drop(&plan, "cpus", NO_CGROUP);
    if (plan.memory > 0 && features->lacks_memory_limit)
        drop(&plan, "memory", NO_CGROUP);
    if (plan.memory > 0 && features->lacks_swap_limit)
        enforcement_give_up(&plan, "memory",
                            "the engine limits memory, but not the swap beyond it");
    if (plan.pids > 0 && features->lacks_pids_limit)
        drop(&plan, "pids", NO_CGROUP);
    if (features->lacks_seccomp)
        enforcement_warn(&plan,
                         "the engine has no seccomp profile, so system calls are not filtered");
    return plan;
}

void enforcement_clear(struct enforcement *enforcement)
{
    json_decref(enforcement->unenforced);
    json_decref(enforcement->warnings);
    *enforcement = (struct enforcement){0};
}

void enforcement_note_warning(struct enforcement *enforcement, const char *words)
{
    const char *setting = limit_named_in(enforcement, words);
    AUTO_FREE char *sentence = xasprintf("the engine warns: %s", words);

    if (setting)
        enforcement_give_up(enforcement, setting, sentence);
    else
        enforcement_warn(enforcement, sentence);
}

static bool blames_missing_cgroup(const char *words)
{
    static const char *const phrases[] = {
        "not mounted", "not available", "not delegated", "not support", "not enabled",
    };

    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (strcasestr(words, "cgroup") && strcasestr(words, phrases[i]))
            return true;
    }
    return false;
}

static bool blames_quota(const char *words)
{
    static const char *const phrases[] = {"storage-opt", "storage opt", "storageopt", "quota",
                                          "container size"};

    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (strcasestr(words, phrases[i]))
            return true;
    }
    return false;
}

bool enforcement_note_refusal(struct enforcement *enforcement, const char *words)
{
    const char *setting = limit_named_in(enforcement, words);

    if (setting && blames_missing_cgroup(words))
        drop(enforcement, setting, words);
    else if (enforcement->disk > 0 && blames_quota(words))
        enforcement->disk = 0;
    else
        return false;
    return true;
}

/*
 * A runtime quotes paths that a caller chose, and what is learnt here holds for every caller. So
 * the verdict must stand before the first path. The first form is runc's, and the others crun's.
 */
static bool lacks_controller(const char *words, const char *controller)
{
    AUTO_FREE char *verdict = xstrndup(words, strcspn(words, "/"));
    AUTO_FREE char *no_path = xasprintf("/%s.max: no such file", controller);
    AUTO_FREE char *no_file = xasprintf("`%s.max` for writing: no such file", controller);
    AUTO_FREE char *absent = xasprintf("controller `%s` is not available", controller);

    return (strstr(verdict, "setting cgroup config") && strcasestr(words, no_path)) ||
           strcasestr(verdict, no_file) || strstr(verdict, absent);
}

const char *enforcement_note_failed_start(struct missing_controllers *missing, const char *words)
{
    const struct {
        const char *controller;
        const char *setting;
        bool *noted;
    } limits[] = {
        {"cpu", "cpus", &missing->cpus},
        {"memory", "memory", &missing->memory},
        {"pids", "pids", &missing->pids},
    };

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (lacks_controller(words, limits[i].controller)) {
            *limits[i].noted = true;
            return limits[i].setting;
        }
    }
    return NULL;
}

void enforcement_drop_missing(struct enforcement *enforcement,
                              const struct missing_controllers *missing)
{
    if (enforcement->cpus > 0 && missing->cpus)
        drop(enforcement, "cpus", NOT_DELEGATED);
    if (enforcement->memory > 0 && missing->memory)
        drop(enforcement, "memory", NOT_DELEGATED);
    if (enforcement->pids > 0 && missing->pids)
        drop(enforcement, "pids", NOT_DELEGATED);
}
