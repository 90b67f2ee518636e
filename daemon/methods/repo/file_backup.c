#include "daemon/methods/repo/file_backup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "protocol/message.h"

struct file {
    char *name;
    struct buffer before; /* the result of OPERATION_STAT; empty if it was not there */
    bool is_suspect;
};

struct guard {
    void *state;
    guard_next *next;
    struct file *files;
    size_t count;
    size_t at;
};

/* Each folder comes before its content. A patch removes those that it empties. */
static json_t *with_folders(const json_t *files)
{
    json_t *all = xcheck(json_object());
    const char *name;
    const json_t *value;

    json_object_foreach((json_t *)files, name, value) {
        for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
            json_object_setn_new_nocheck(all, name, (size_t)(slash - name), json_null());
        json_object_set_new_nocheck(all, name, json_null());
    }
    return all;
}

struct guard *guard_new(const json_t *files, void *state)
{
    struct guard *guard = xmalloc(sizeof(*guard));
    json_auto_t *all = with_folders(files);
    const char *name;
    const json_t *value;

    *guard =
        (struct guard){state, .files = xcalloc(json_object_size(all) + 1, sizeof(struct file))};
    json_object_foreach(all, name, value)
        guard->files[guard->count++] = (struct file){xstrdup(name), .is_suspect = true};
    return guard;
}

void guard_free(struct guard *guard)
{
    if (!guard)
        return;
    for (size_t i = 0; i < guard->count; i++) {
        free(guard->files[i].name);
        buffer_clear(&guard->files[i].before);
    }
    free(guard->files);
    free(guard);
}

static char *path_of(const struct sequence *sequence, const struct file *file)
{
    return xasprintf("%s/%s", git_path(sequence), file->name);
}

static bool was_saved(const struct file *file)
{
    return file->before.size > 0;
}

/* Runs tar on the suspects that were saved, now or as an undo. False if there are none. */
static bool run_tar(struct sequence *sequence, struct guard *guard, sequence_next *next)
{
    AUTO_FREE char *archive = xasprintf("%s/saved.tar", sequence_scratch(sequence, NULL));
    json_auto_t *names = json_array();

    for (size_t i = 0; i < guard->count; i++) {
        AUTO_FREE char *name = xasprintf("./%s", guard->files[i].name);

        if (guard->files[i].is_suspect && was_saved(&guard->files[i]))
            json_array_append_new(names, json_string_nocheck(name));
    }

    /* GNU tar would read a backslash in a name as an escape. Others ignore this. */
    json_auto_t *variables = json_pack("{ss}", "TAR_OPTIONS", "--no-unquote --no-wildcards");
    struct step step = {.argv = WORDS("tar", next ? "-cf" : "-xpf", archive, "--no-recursion"),
                        .arguments = names,
                        .cwd = git_path(sequence),
                        .env = variables};
    if (json_array_size(names) > 0 && next)
        sequence_run_with(sequence, &step, next, guard);
    else if (json_array_size(names) > 0)
        sequence_add_undo(sequence, &step);
    return json_array_size(names) > 0;
}

static void arm(struct sequence *sequence, struct guard *guard)
{
    sequence_forget_undo(sequence);
    for (size_t i = 0; i < guard->count; i++) {
        const struct file *file = &guard->files[i];
        AUTO_FREE char *path = path_of(sequence, file);

        if (!was_saved(file))
            sequence_add_undo(sequence, &(struct step){OPERATION_REMOVE, .path = path});
    }
    run_tar(sequence, guard, NULL);
    guard->next(sequence, guard->state);
}

static void on_saved(struct sequence *sequence, void *guard, const struct outcome *outcome)
{
    if (git_check(sequence, outcome, "tar", "save the files that the patch changes"))
        arm(sequence, guard);
}

static void look(struct sequence *sequence, struct guard *guard, sequence_next *next)
{
    AUTO_FREE char *path = path_of(sequence, &guard->files[guard->at]);

    sequence_run_with(sequence, &(struct step){OPERATION_STAT, .path = path, .may_fail = true},
                      next, guard);
}

static void on_surveyed(struct sequence *sequence, void *state, const struct outcome *outcome);

static void survey(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct guard *guard = state;

    (void)outcome;
    if (guard->at < guard->count)
        look(sequence, guard, on_surveyed);
    else if (!run_tar(sequence, guard, on_saved))
        arm(sequence, guard);
}

static void on_surveyed(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct guard *guard = state;
    struct file *file = &guard->files[guard->at++];

    if (outcome->error && !step_is_missing(outcome)) {
        sequence_fail(sequence, error_copy(outcome->error));
        return;
    }
    if (!outcome->error)
        buffer_append(&file->before, outcome->result.data, outcome->result.size);
    survey(sequence, guard, outcome);
}

void guard_save(struct sequence *sequence, struct guard *guard, guard_next *next)
{
    struct step step = {OPERATION_MAKE_DIR, .path = sequence_scratch(sequence, NULL)};

    guard->next = next;
    sequence_run_with(sequence, &step, survey, guard);
}

static void on_compared(struct sequence *sequence, void *state, const struct outcome *outcome);

static void compare(struct sequence *sequence, struct guard *guard)
{
    while (guard->at < guard->count && !was_saved(&guard->files[guard->at]))
        guard->at++;
    if (guard->at < guard->count)
        look(sequence, guard, on_compared);
    else
        arm(sequence, guard);
}

/* A folder's time changes with its content, and is not worth the rights that it takes to reset. */
static bool has_changed(struct bytes before, struct bytes now)
{
    uint64_t mode = message_number(before, FIELD_MODE, 0);

    if (S_ISDIR(mode))
        return message_number(now, FIELD_MODE, 0) != mode;
    return !bytes_equal(now, before);
}

static void on_compared(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct guard *guard = state;
    struct file *file = &guard->files[guard->at++];

    file->is_suspect = has_changed(buffer_bytes(&file->before), outcome->result);
    compare(sequence, guard);
}

void guard_narrow(struct sequence *sequence, struct guard *guard, guard_next *next)
{
    guard->next = next;
    guard->at = 0;
    compare(sequence, guard);
}
