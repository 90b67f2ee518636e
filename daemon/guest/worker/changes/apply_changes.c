#include "daemon/guest/worker/changes/apply_changes.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/worker/changes/apply_tree.h"
#include "daemon/guest/worker/changes/notes.h"
#include "daemon/guest/worker/changes/restore.h"

/* The functions that take one fail as those of `applying` do. */
struct reading {
    struct applying applying;
    struct work *work;
    struct tree_cursor cursor;
    struct buffer tops; /* char *: where each tree so far went */

    /* The present tree. */
    enum tree_kind kind;
    bool is_adopted;
    bool is_passed_over;
    bool is_merged; /* an earlier one went to the same place */

    bool has_begun;
    bool has_sessions;
    uint64_t entries;
    uint64_t size;
};

static size_t count_trees(const struct reading *reading)
{
    return reading->tops.size / sizeof(char *);
}

static char *top_at(const struct reading *reading, size_t number)
{
    return ((char **)reading->tops.data)[number];
}

static bool has_paths(const struct reading *reading)
{
    return scope_asked(&reading->applying.scope, 0) != NULL;
}

/* Notes. */

static bool take_first_note(struct reading *reading, struct bytes note)
{
    struct applying *applying = &reading->applying;
    const char *workdir = message_string(note, FIELD_WORKDIR);
    const char *home = message_string(note, FIELD_HOME);

    if (message_number(note, FIELD_VERSION, 0) != NOTES_VERSION || !workdir || !home)
        return applying_refuse(applying, "it is not one of changes, or a later release wrote it");
    applying->keeps_workdir = strcmp(workdir, applying->scope.workdir) != 0;
    applying->keeps_home = strcmp(home, applying->scope.home) != 0;
    reading->has_begun = true;
    return true;
}

static bool is_plain_path(const char *path)
{
    AUTO_FREE char *relative =
        *path == '/' && strlen(path) < PATH_MAX ? tar_reader_relative_name(path + 1) : NULL;

    return relative && *relative && strcmp(relative, path + 1) == 0;
}

/* NULL if such a tree has no place here. */
static const char *choose_top(const struct reading *reading, struct bytes note)
{
    const struct scope *scope = &reading->applying.scope;
    const char *path = message_string(note, FIELD_PATH);
    const char *own = reading->kind == TREE_WORKDIR ? scope->workdir
                      : reading->kind == TREE_HOME  ? scope->home
                                                    : scope->tmp;

    if (has_paths(reading) != (reading->kind == TREE_ASKED))
        return NULL;
    if (reading->kind == TREE_ASKED)
        return scope_asked(scope, message_number(note, FIELD_OFFSET, UINT64_MAX));
    if (reading->kind == TREE_ROOT)
        return "";
    if (reading->is_adopted && *own)
        return own;
    return path && is_plain_path(path) ? path : NULL;
}

static bool end_tree(struct reading *reading)
{
    struct applying *applying = &reading->applying;

    if (reading->kind == TREE_ASKED && !reading->cursor.has_entries &&
        !apply_tree_remove(applying, &reading->cursor))
        return false;
    return apply_tree_end(applying, &reading->cursor);
}

static bool begin_tree(struct reading *reading, struct bytes note)
{
    struct bytes request = reading->work->request;
    uint64_t kind = message_number(note, FIELD_TREE, 0);

    if (kind < TREE_ROOT || kind > TREE_ASKED || count_trees(reading) == NOTES_MAX_TREES)
        return applying_refuse(&reading->applying, "it has too many trees, or an unknown one");
    reading->kind = (enum tree_kind)kind;
    reading->is_adopted =
        message_has(request, FIELD_ADOPT) && kind != TREE_ROOT && kind != TREE_MOUNT;
    reading->is_passed_over = message_has(request, FIELD_NO_ROOT) && kind == TREE_ROOT;

    char *top = xstrdup(choose_top(reading, note));
    if (!top)
        return applying_refuse(&reading->applying, "it holds something that was not asked for");
    reading->is_merged = false;
    for (size_t i = 0; i < count_trees(reading); i++)
        reading->is_merged |= strcmp(top, top_at(reading, i)) == 0;
    buffer_append(&reading->tops, (const void *)&top, sizeof(top));
    reading->applying.top = top;
    return true;
}

static bool take_sessions(struct reading *reading, struct bytes sessions)
{
    if (has_paths(reading) || TAKE_LEAVING(reading->has_sessions, true))
        return applying_refuse(&reading->applying, "it holds sessions that were not asked for");
    return descriptor_write_all(reading->work->streams[WORKER_STATE_FILE], sessions);
}

static bool take_note(struct reading *reading, const struct tar_entry *entry)
{
    struct applying *applying = &reading->applying;
    struct bytes note, sessions;

    if (entry->size > NOTES_MAX_SIZE)
        return applying_refuse(applying, "a note is too large");
    if (!archive_input_gather(&applying->input, &note))
        return false;
    if (!reading->has_begun)
        return take_first_note(reading, note);
    if (message_has(note, FIELD_TREE))
        return end_tree(reading) && begin_tree(reading, note);
    if (message_next_bytes(&(struct bytes){note.data, note.size}, FIELD_SAVED_SESSIONS, &sessions))
        return take_sessions(reading, sessions);
    applying->note.size = 0;
    buffer_append(&applying->note, note.data, note.size);
    return true;
}

/* Entries. */

/* The path for a name in the archive, and the number of its tree. NULL if it has none. */
static char *locate(const struct reading *reading, const char *name, size_t *number)
{
    AUTO_FREE char *relative = tar_reader_relative_name(name);
    char *rest = relative;

    if (relative && *relative >= '0' && *relative <= '9')
        *number = strtoul(relative, &rest, 10);
    if (rest == relative || *number >= count_trees(reading) || (*rest && *rest != '/'))
        return NULL;
    return xasprintf("%s%s", top_at(reading, *number), rest);
}

static void adopt(const struct reading *reading, struct tar_entry *entry)
{
    struct bytes request = reading->work->request, own = {0};

    message_next_bytes(&request, WORKER_FIELD_OWN_IDENTITY, &own);
    entry->uid = (uid_t)message_number(own, WORKER_FIELD_UID, 0);
    entry->gid = (gid_t)message_number(own, WORKER_FIELD_GID, 0);
}

/* A further name for a file is a way to write to it. */
static bool may_link_to(const struct applying *applying, const char *top, const char *path)
{
    return !scope_is_foreign(&applying->scope, path) &&
           !scope_hides(&applying->scope, top, path, false);
}

static bool take_entry(struct reading *reading, struct tar_entry entry)
{
    struct applying *applying = &reading->applying;
    size_t number = 0, target_number = 0;
    AUTO_FREE char *path = locate(reading, entry.name, &number);
    AUTO_FREE char *target =
        entry.type == TAR_HARD_LINK ? locate(reading, entry.target, &target_number) : NULL;

    if (!path || number != count_trees(reading) - 1 || (entry.type == TAR_HARD_LINK && !target))
        return applying_refuse(applying, "a name in it leads outside its tree");
    if (entry.type == TAR_CHARACTER_DEVICE || entry.type == TAR_BLOCK_DEVICE)
        return applying_refuse(applying, "it holds a device");
    if (reading->is_passed_over)
        return restore_skip(applying, &entry);
    if (target && !may_link_to(applying, top_at(reading, target_number), target)) {
        losses_add(&applying->losses, LOSS_COVERED, path);
        return true;
    }
    if (reading->is_merged && entry.type == TAR_FOLDER)
        applying->note.size = 0;
    if (reading->is_adopted)
        adopt(reading, &entry);
    entry.name = path;
    entry.target = target ? target : entry.target;
    reading->entries++;
    reading->size += entry.size;
    return apply_tree_add(applying, &reading->cursor, &entry);
}

static bool take_all(struct reading *reading)
{
    struct applying *applying = &reading->applying;

    for (const struct tar_entry *entry; (entry = archive_input_next_entry(&applying->input));) {
        bool is_note = entry->type == TAR_NOTE;

        if (!(is_note ? take_note(reading, entry) : take_entry(reading, *entry)))
            return false;
        if (!is_note)
            applying->note.size = 0;
    }
    return applying->input.is_whole &&
           (reading->has_begun || applying_refuse(applying, "it is empty")) && end_tree(reading);
}

/* gVisor says EACCES where Linux says EROFS, if the folder is another user's too. Keeps errno. */
static bool failed_as_read_only(const char *path)
{
    int error = errno;
    AUTO_FREE char *copy = xstrdup(path);
    struct statvfs folder;
    bool is_read_only =
        error == EROFS ||
        (error == EACCES && statvfs(dirname(copy), &folder) == 0 && (folder.f_flag & ST_RDONLY));

    errno = error;
    return is_read_only;
}

static void explain_failure(const struct applying *applying, struct buffer *reply)
{
    const char *damage = tar_reader_fault(applying->input.reader);
    const char *path = applying->path.size > 0 ? applying_path(applying) : "/";

    if (damage) {
        failure_set(reply, FAILURE_INVALID, "%s", damage);
    } else if (applying->fault) {
        failure_set(reply, FAILURE_INVALID, "the archive of changes is refused: %s",
                    applying->fault);
    } else if (errno == ECANCELED) {
        failure_set_cancelled(reply);
    } else if (failed_as_read_only(path)) {
        AUTO_FREE char *shown = xstrndup(path, PATH_MAX);

        failure_set(reply, FAILURE_READ_ONLY, "the source has changed %s, which is read-only here",
                    shown);
        message_put_string(reply, FIELD_PATH, shown);
    } else {
        failure_set_file(reply, "copy in", path, errno, NULL);
    }
}

static void clear(struct reading *reading)
{
    struct applying *applying = &reading->applying;

    for (size_t i = 0; i < count_trees(reading); i++)
        free(top_at(reading, i));
    buffer_clear(&reading->tops);
    apply_tree_clear(&reading->cursor);
    scope_close(&applying->scope);
    archive_input_close(&applying->input);
    losses_clear(&applying->losses);
    buffer_clear(&applying->path);
    buffer_clear(&applying->note);
}

void apply_changes(struct work *work)
{
    struct reading reading = {
        .applying = {scope_open(work->request),
                     archive_input_open(work->streams[STDIN_FILENO]),
                     {work},
                     .uid = geteuid(),
                     .gid = getegid()},
        .work = work,
        .cursor = {.folder = -1},
    };
    mode_t mask = umask(0);

    tar_reader_accept_notes(reading.applying.input.reader);
    if (worker_shared_set_phase(work->shared, PHASE_BEGUN) && take_all(&reading)) {
        message_put_number(&work->reply, FIELD_ENTRIES, reading.entries);
        message_put_number(&work->reply, FIELD_SIZE, reading.size);
        losses_put_warnings(&reading.applying.losses, &work->reply);
    } else {
        explain_failure(&reading.applying, &work->reply);
    }
    umask(mask);
    clear(&reading);
}
