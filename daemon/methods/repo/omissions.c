#include "daemon/methods/repo/omissions.h"

#include <string.h>

#include "protocol/message.h"
#include "protocol/scratch.h"
#include "protocol/text.h"

#define MAX_NAMED 100     /* of each kind */
#define MAX_SEARCHED 4096 /* folders */
#define MAX_NAME_SHOWN 1024

static void add(json_t *warnings, const char *name, const char *text)
{
    AUTO_FREE char *sentence = xasprintf("%.*s: %s", MAX_NAME_SHOWN, name, text);

    json_array_append_new(warnings, text_to_json(sentence));
}

/* `names` has them as keys. */
static void warn(json_t *warnings, const json_t *names, const char *text)
{
    size_t count = 0;
    const char *name;
    const json_t *value;

    json_object_foreach((json_t *)names, name, value)
        if (++count <= MAX_NAMED)
            add(warnings, name, text);
    if (count > MAX_NAMED)
        json_array_append_new(warnings, json_sprintf("and %zu more: %s", count - MAX_NAMED, text));
}

void omissions_add_remarks(json_t *warnings, const struct outcome *filling)
{
    static const char start[] = "warning: ";
    AUTO_FREE char *text = git_output(&(struct outcome){.err = filling->err});
    json_auto_t *converted = json_object();
    json_auto_t *others = json_object();

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (strncmp(line, start, strlen(start)) == 0 && !strstr(line, "LF will be replaced by CR"))
            json_object_set_new_nocheck(strstr(line, "CRLF will be") ? converted : others,
                                        line + strlen(start), json_null());
    warn(warnings, others, "the patch may lack changes there");
    warn(warnings, converted, "the patch has LF");
}

static void run(struct sequence *sequence, struct omissions *omissions, const char *const *argv,
                sequence_next *next)
{
    struct step step = {
        .argv = argv, .env = temp_index_variables(omissions->index), .max_output = GIT_MAX_LISTING};

    git_run_with(sequence, step, next, omissions);
}

/* Runs find below `folders`, which are keys. With none, `next` gets an empty listing. */
static void search(struct sequence *sequence, struct omissions *omissions, const json_t *folders,
                   const char *const *tests, sequence_next *next)
{
    json_auto_t *words = json_array();
    const char *name;
    const json_t *value;

    if (json_object_size(folders) == 0) {
        next(sequence, omissions, &(struct outcome){.succeeded = true});
        return;
    }
    json_object_foreach((json_t *)folders, name, value) {
        AUTO_FREE char *path = xasprintf("./%s", name);

        if (json_array_size(words) == MAX_SEARCHED) {
            add(omissions->warnings, name, "from here on, there are too many folders to search");
            break;
        }
        json_array_append_new(words, json_string_nocheck(path));
    }
    for (; *tests; tests++)
        json_array_append_new(words, json_string(*tests));
    git_run_with(
        sequence,
        (struct step){.argv = WORDS("find"), .arguments = words, .max_output = GIT_MAX_LISTING},
        next, omissions);
}

/* False if the call has failed. The patch itself needs no find, and so does not fail without it. */
static bool check_search(struct sequence *sequence, struct omissions *omissions,
                         const struct outcome *outcome, const char *sought)
{
    if (!message_has(outcome->result, FIELD_ERRNO))
        return git_check_ran(sequence, outcome, "find");
    json_array_append_new(
        omissions->warnings,
        json_sprintf("this sandbox cannot run find (%s), so the patch may lack %s",
                     strerror((int)message_number(outcome->result, FIELD_ERRNO, 0)), sought));
    return true;
}

static const char *take_name(struct bytes *listing)
{
    const char *name = bytes_take_string(listing);

    return name && strncmp(name, "./", 2) == 0 ? name + 2 : name;
}

static void warn_of_listed(struct omissions *omissions, struct bytes listing, const char *text)
{
    json_auto_t *names = json_object();

    for (const char *name; (name = take_name(&listing));)
        json_object_set_new_nocheck(names, name, json_null());
    warn(omissions->warnings, names, text);
}

/* Filters, such as that of Git LFS. */

static void on_filtered(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct omissions *omissions = state;

    if (!git_check_listing(sequence, outcome))
        return;
    warn_of_listed(omissions, outcome->out,
                   "the patch has only what a filter of .gitattributes makes of this file");
    omissions->next(sequence, omissions->state);
}

static void on_filters(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct omissions *omissions = state;
    AUTO_FREE char *keys = git_output(&(struct outcome){.out = outcome->out});
    json_auto_t *patterns = json_array();

    for (char *rest = keys, *key; (key = strsep(&rest, "\n"));) {
        char *first = strchr(key, '.'), *last = strrchr(key, '.');

        if (first == last)
            continue;

        AUTO_FREE char *pattern =
            xasprintf(":(attr:filter=%.*s)", (int)(last - first - 1), first + 1);
        json_array_append_new(patterns, json_string_nocheck(pattern));
    }
    if (json_array_size(patterns) == 0) {
        omissions->next(sequence, omissions->state);
        return;
    }
    git_run_with(sequence,
                 (struct step){.argv = GIT("ls-files", "-z", "--"),
                               .arguments = patterns,
                               .env = temp_index_variables(omissions->index),
                               .max_output = GIT_MAX_LISTING},
                 on_filtered, omissions);
}

/* Empty folders. */

static void on_empty(struct sequence *sequence, void *omissions, const struct outcome *outcome)
{
    if (!check_search(sequence, omissions, outcome, "empty folders"))
        return;
    warn_of_listed(omissions, outcome->out, "a patch cannot hold an empty folder");
    run(sequence, omissions,
        GIT("config", "--name-only", "--get-regexp", "^filter\\.[-_a-zA-Z0-9]+\\.(clean|process)$"),
        on_filters);
}

static void on_untracked(struct sequence *sequence, void *omissions, const struct outcome *outcome)
{
    json_auto_t *folders = json_object();
    struct bytes listing = outcome->out;

    if (!git_check_listing(sequence, outcome))
        return;
    git_add_folders(listing, folders);
    search(sequence, omissions, folders,
           WORDS("(", "-name", ".git", "-o", "-name", (SCRATCH_PATTERN), ")", "-prune", "-o",
                 "-type", "d", "-empty", "-print0"),
           on_empty);
}

/* Submodules. */

/* Git does not look into the folder of one that is not checked out. */
static void on_contents(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct omissions *omissions = state;
    json_auto_t *filled = json_object();
    json_auto_t *checked_out = json_object();
    struct bytes listing = outcome->out;

    if (!check_search(sequence, omissions, outcome, "files in submodules that are not checked out"))
        return;
    for (const char *name, *slash; (name = take_name(&listing)) && (slash = strrchr(name, '/'));) {
        AUTO_FREE char *folder = xstrndup(name, (size_t)(slash - name));

        if (strcmp(slash, "/.git") == 0) {
            json_object_set_new_nocheck(checked_out, folder, json_null());
            json_object_del(filled, folder);
        } else if (!json_object_get(checked_out, folder)) {
            json_object_set_new_nocheck(filled, folder, json_null());
        }
    }
    warn(omissions->warnings, filled,
         "the patch lacks the files in this submodule, which is not checked out");
    /* By the repository's own index, to which a folder whose files were deleted is not new. */
    git_run_with(sequence,
                 (struct step){
                     .argv = GIT("ls-files", "-z", "--others", "--directory", "--exclude-standard"),
                     .max_output = GIT_MAX_LISTING},
                 on_untracked, omissions);
}

static void on_compared(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct omissions *omissions = state;
    json_auto_t *changed = json_object();
    struct bytes listing = outcome->out;

    if (!git_check_listing(sequence, outcome))
        return;
    for (const char *modes, *name;
         (modes = bytes_take_string(&listing)) && (name = bytes_take_string(&listing));)
        if (strstr(modes, ":" GIT_SUBMODULE_MODE " ") || strstr(modes, " " GIT_SUBMODULE_MODE " "))
            json_object_set_new_nocheck(changed, name, json_null());
    warn(omissions->warnings, changed,
         "the patch lacks the changes inside this submodule; give its folder as `path`");
    search(sequence, omissions, temp_index_submodules(omissions->index),
           WORDS("-mindepth", "1", "-maxdepth", "1", "-print0"), on_contents);
}

void omissions_find(struct sequence *sequence, struct omissions *omissions)
{
    warn(omissions->warnings, temp_index_nested(omissions->index),
         "the patch lacks this folder, which is a repository of its own; remove its .git to "
         "include it");
    run(sequence, omissions,
        GIT("diff-index", "--raw", "-z", "--ignore-submodules=none", omissions->base, "--"),
        on_compared);
}
