#include "daemon/methods/repo/file_backup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/methods/repo/patch_files.h"
#include "protocol/message.h"

struct file {
    char *name;
    struct buffer before; /* the result of OPERATION_STAT; empty if it was not there */
    bool may_have_changed;
};

struct file_backup {
    void *state;
    file_backup_next *next;
    struct file *files;
    size_t count;
    size_t at;
};

struct file_backup *file_backup_new(const json_t *files, void *state)
{
    struct file_backup *backup = xmalloc(sizeof(*backup));
    json_auto_t *all = patch_files_with_folders(files);
    const char *name;
    const json_t *value;

    *backup = (struct file_backup){
        state, .files = xcalloc(json_object_size(all) + 1, sizeof(struct file))};
    json_object_foreach(all, name, value)
        backup->files[backup->count++] = (struct file){xstrdup(name), .may_have_changed = true};
    return backup;
}

void file_backup_free(struct file_backup *backup)
{
    if (!backup)
        return;
    for (size_t i = 0; i < backup->count; i++) {
        free(backup->files[i].name);
        buffer_clear(&backup->files[i].before);
    }
    free(backup->files);
    free(backup);
}

static char *path_of(const struct sequence *sequence, const struct file *file)
{
    return xasprintf("%s/%s", git_path(sequence), file->name);
}

static bool was_saved(const struct file *file)
{
    return file->before.size > 0;
}

/* Runs tar on saved files that may have changed, now or as an undo. False if there are none. */
static bool run_tar(struct sequence *sequence, struct file_backup *backup, sequence_next *next)
{
    AUTO_FREE char *archive = xasprintf("%s/saved.tar", sequence_scratch(sequence, NULL));
    json_auto_t *names = json_array();

    for (size_t i = 0; i < backup->count; i++) {
        AUTO_FREE char *name = xasprintf("./%s", backup->files[i].name);

        if (backup->files[i].may_have_changed && was_saved(&backup->files[i]))
            json_array_append_new(names, json_string_nocheck(name));
    }

    /* GNU tar would read a backslash in a name as an escape. Others ignore this. */
    json_auto_t *variables = json_pack("{ss}", "TAR_OPTIONS", "--no-unquote --no-wildcards");
    struct step step = {.argv = WORDS("tar", next ? "-cf" : "-xpf", archive, "--no-recursion"),
                        .arguments = names,
                        .cwd = git_path(sequence),
                        .env = variables};
    if (json_array_size(names) > 0 && next)
        sequence_run_with(sequence, &step, next, backup);
    else if (json_array_size(names) > 0)
        sequence_add_undo(sequence, &step);
    return json_array_size(names) > 0;
}

static void set_undo(struct sequence *sequence, struct file_backup *backup)
{
    sequence_forget_undo(sequence);
    for (size_t i = 0; i < backup->count; i++) {
        const struct file *file = &backup->files[i];
        AUTO_FREE char *path = path_of(sequence, file);

        if (!was_saved(file))
            sequence_add_undo(sequence, &(struct step){OPERATION_REMOVE, .path = path});
    }
    run_tar(sequence, backup, NULL);
    backup->next(sequence, backup->state);
}

static void on_saved(struct sequence *sequence, void *backup, const struct outcome *outcome)
{
    if (git_check(sequence, outcome, "tar", "save the files that the patch changes"))
        set_undo(sequence, backup);
}

static void stat_current(struct sequence *sequence, struct file_backup *backup, sequence_next *next)
{
    AUTO_FREE char *path = path_of(sequence, &backup->files[backup->at]);

    sequence_run_with(sequence, &(struct step){OPERATION_STAT, .path = path, .may_fail = true},
                      next, backup);
}

static void on_recorded(struct sequence *sequence, void *state, const struct outcome *outcome);

static void record_next(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct file_backup *backup = state;

    (void)outcome;
    if (backup->at < backup->count)
        stat_current(sequence, backup, on_recorded);
    else if (!run_tar(sequence, backup, on_saved))
        set_undo(sequence, backup);
}

static void on_recorded(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct file_backup *backup = state;
    struct file *file = &backup->files[backup->at++];

    if (outcome->error && !step_is_missing(outcome)) {
        sequence_fail(sequence, error_copy(outcome->error));
        return;
    }
    if (!outcome->error)
        buffer_append(&file->before, outcome->result.data, outcome->result.size);
    record_next(sequence, backup, outcome);
}

void file_backup_save(struct sequence *sequence, struct file_backup *backup, file_backup_next *next)
{
    struct step step = {OPERATION_MAKE_DIR, .path = sequence_scratch(sequence, NULL)};

    backup->next = next;
    sequence_run_with(sequence, &step, record_next, backup);
}

static void on_compared(struct sequence *sequence, void *state, const struct outcome *outcome);

static void compare(struct sequence *sequence, struct file_backup *backup)
{
    while (backup->at < backup->count && !was_saved(&backup->files[backup->at]))
        backup->at++;
    if (backup->at < backup->count)
        stat_current(sequence, backup, on_compared);
    else
        set_undo(sequence, backup);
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
    struct file_backup *backup = state;
    struct file *file = &backup->files[backup->at++];

    file->may_have_changed = has_changed(buffer_bytes(&file->before), outcome->result);
    compare(sequence, backup);
}

void file_backup_narrow(struct sequence *sequence, struct file_backup *backup,
                        file_backup_next *next)
{
    backup->next = next;
    backup->at = 0;
    compare(sequence, backup);
}
