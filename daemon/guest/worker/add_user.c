#include "daemon/guest/worker/add_user.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/system/mounts.h"
#include "daemon/guest/worker/files/regular_file.h"
#include "protocol/added_user.h"
#include "protocol/memory.h"
#include "protocol/message.h"

static bool find_free_id(uid_t *id)
{
    for (*id = ADDED_USER_FIRST_ID; *id < ADDED_USER_FIRST_ID + ADDED_USER_ID_COUNT; ++*id)
        if (!passwd_has_user(NULL, *id))
            return true;
    return false;
}

/* Fails with errno. The guest's rights must not reach a file that the caller has mounted. */
static bool append_line(const char *path, const char *line, const struct mounts *mounts)
{
    struct stat status;
    AUTO_CLOSE int file = regular_file_open(path, O_RDWR | O_APPEND, &status);
    const struct mount *mount = file < 0 ? NULL : mounts_holding(mounts, file);
    char last = '\n';

    if (mount && mount->kind == MOUNT_CALLERS) {
        errno = EXDEV;
        return false;
    }
    if (file < 0 || (status.st_size > 0 && pread(file, &last, 1, status.st_size - 1) < 0))
        return false;

    AUTO_FREE char *text = xasprintf("%s%s\n", last == '\n' ? "" : "\n", line);
    errno = ENOSPC; /* what a short write means */
    return write(file, text, strlen(text)) == (ssize_t)strlen(text);
}

static bool write_entries(const struct user *user, const struct mounts *mounts)
{
    AUTO_FREE char *account =
        xasprintf("%s:x:%u:%u::%s:%s", user->name, user->uid, user->gid, user->home, user->shell);
    AUTO_FREE char *group = xasprintf("%s:x:%u:", user->name, user->gid);

    return append_line("/etc/passwd", account, mounts) &&
           (passwd_has_group(user->name, user->gid) || append_line("/etc/group", group, mounts));
}

bool add_user(struct user *user, const struct mounts *mounts, struct buffer *reply)
{
    uid_t id;

    if (passwd_has_user(ADDED_USER, 0) || !find_free_id(&id))
        return false;
    *user = (struct user){
        .uid = id,
        .gid = id,
        .name = xstrdup(ADDED_USER),
        .home = xstrdup(ADDED_USER_HOME),
        .shell = xstrdup(access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh"),
    };
    buffer_append(&user->groups, &user->gid, sizeof(user->gid));
    if (write_entries(user, mounts))
        return true;

    AUTO_FREE char *warning =
        xasprintf("`" ADDED_USER "` cannot be added to /etc/passwd and /etc/group (%s), so "
                  "programs know it only as the uid %u; add it to the image",
                  strerror(errno), id);
    message_put_string(reply, FIELD_WARNING, warning);
    return true;
}
