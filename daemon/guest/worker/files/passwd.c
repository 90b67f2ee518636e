#include "daemon/guest/worker/files/passwd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/worker/files/regular_file.h"

#define MAX_FILE_SIZE ((size_t)16 << 20)
#define MAX_GROUPS 1024
#define MAX_TEXT 4096 /* a name, home or shell */
#define LONGEST_QUOTED_NAME 64

enum {
    PASSWD_NAME,
    PASSWD_UID = 2,
    PASSWD_GID,
    PASSWD_HOME = 5,
    PASSWD_SHELL,
    FIELD_COUNT
};
enum {
    GROUP_NAME,
    GROUP_GID = 2,
    GROUP_MEMBERS
};

/* A file of lines with fields between colons. One that cannot be read has no lines. */
struct table {
    struct buffer text;
    size_t next;
    char *fields[FIELD_COUNT]; /* of the current line; a missing one is empty */
};

#define AUTO_TABLE __attribute__((cleanup(close_table)))

static struct table open_table(const char *path)
{
    struct table table = {0};
    struct stat status;
    AUTO_CLOSE int file = regular_file_open(path, O_RDONLY, &status);

    if (file < 0 || !descriptor_read_all(file, MAX_FILE_SIZE, &table.text))
        table.text.size = 0;
    buffer_append(&table.text, "\n", 1);
    return table;
}

static void close_table(struct table *table)
{
    buffer_clear(&table->text);
}

static bool next_line(struct table *table)
{
    char *line = (char *)table->text.data + table->next;
    char *end = memchr(line, '\n', table->text.size - table->next);

    if (!end)
        return false;
    *end = '\0';
    table->next += (size_t)(end - line) + 1;
    line[strcspn(line, "\r")] = '\0';
    if (line[0] == '#')
        line = end;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        table->fields[i] = line ? strsep(&line, ":") : end;
    return true;
}

/* The largest id is left out: to the kernel it means "no change". */
static bool parse_id(const char *text, uint32_t *id)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;

    unsigned long long value = strtoull(text, NULL, 10);
    *id = (uint32_t)value;
    return value < UINT32_MAX;
}

static char *copy_text(const char *text)
{
    return *text && strlen(text) < MAX_TEXT ? xstrdup(text) : NULL;
}

/* Looks for `name`, or if that is NULL for the uid that `user` has. */
static bool find_entry(const char *name, struct user *user)
{
    AUTO_TABLE struct table table = open_table("/etc/passwd");
    uint32_t uid;
    uint32_t gid;

    while (next_line(&table)) {
        char **fields = table.fields;

        if (!*fields[PASSWD_NAME] || !parse_id(fields[PASSWD_UID], &uid) ||
            !parse_id(fields[PASSWD_GID], &gid) ||
            (name ? strcmp(name, fields[PASSWD_NAME]) != 0 : uid != user->uid))
            continue;
        user->uid = uid;
        user->gid = gid;
        user->name = copy_text(fields[PASSWD_NAME]);
        user->home = copy_text(fields[PASSWD_HOME]);
        user->shell = copy_text(fields[PASSWD_SHELL]);
        return true;
    }
    return false;
}

static bool find_user(const char *name, struct user *user)
{
    if (!parse_id(name, &user->uid))
        return find_entry(name, user);
    find_entry(NULL, user);
    return true;
}

static bool find_group(const char *name, gid_t *gid)
{
    if (parse_id(name, gid))
        return true;

    AUTO_TABLE struct table table = open_table("/etc/group");
    while (next_line(&table))
        if (strcmp(name, table.fields[GROUP_NAME]) == 0 && parse_id(table.fields[GROUP_GID], gid))
            return true;
    return false;
}

bool passwd_has_user(const char *name, uid_t uid)
{
    AUTO_USER struct user user = {uid};

    return find_entry(name, &user);
}

bool passwd_has_group(const char *name, gid_t gid)
{
    AUTO_TABLE struct table table = open_table("/etc/group");
    gid_t other;

    while (next_line(&table))
        if (parse_id(table.fields[GROUP_GID], &other) &&
            (other == gid || strcmp(name, table.fields[GROUP_NAME]) == 0))
            return true;
    return false;
}

static bool is_member(char *members, const char *name)
{
    for (const char *member; (member = strsep(&members, ","));)
        if (strcmp(member, name) == 0)
            return true;
    return false;
}

/* False if there are too many. */
static bool add_memberships(struct user *user)
{
    AUTO_TABLE struct table table = open_table("/etc/group");
    gid_t gid;

    while (next_line(&table))
        if (parse_id(table.fields[GROUP_GID], &gid) && gid != user->gid &&
            is_member(table.fields[GROUP_MEMBERS], user->name))
            buffer_append(&user->groups, &gid, sizeof(gid));
    return user->groups.size / sizeof(gid) <= MAX_GROUPS;
}

static bool fail_unknown(struct buffer *failure, const char *kind, const char *name,
                         const char *file)
{
    failure_set(failure, FAILURE_UNSUPPORTED,
                "there is no %s \"%.*s\" in the sandbox's %s; add it, or give a number", kind,
                LONGEST_QUOTED_NAME, name, file);
    message_put_string(failure, FIELD_USER, "");
    return false;
}

bool passwd_resolve(const char *text, struct user *user, struct buffer *failure)
{
    const char *colon = strchrnul(text, ':');
    AUTO_FREE char *name = xstrndup(text, (size_t)(colon - text));
    const char *group = *colon ? colon + 1 : "";

    user->group_given = *group != '\0';
    if (!find_user(name, user))
        return fail_unknown(failure, "user", name, "/etc/passwd");
    if (user->group_given && !find_group(group, &user->gid))
        return fail_unknown(failure, "group", group, "/etc/group");

    buffer_append(&user->groups, &user->gid, sizeof(user->gid));
    if (user->group_given || !user->name || add_memberships(user))
        return true;
    failure_set(failure, FAILURE_UNSUPPORTED,
                "the user \"%.*s\" is in more than %d groups; name one, as in `user:group`",
                LONGEST_QUOTED_NAME, name, MAX_GROUPS);
    return false;
}

void passwd_describe_self(struct user *user)
{
    gid_t *groups = (gid_t *)buffer_reserve(&user->groups, MAX_GROUPS * sizeof(gid_t));
    int count = getgroups(MAX_GROUPS, groups);

    user->groups.size = count > 0 ? (size_t)count * sizeof(gid_t) : 0;
    user->uid = getuid();
    find_entry(NULL, user);
    user->gid = getgid();
}

/* Both files start their lines with a name, a password and an id. */
static char *name_in(const char *path, uint32_t wanted)
{
    AUTO_TABLE struct table table = open_table(path);
    char *name = NULL;
    uint32_t id;

    while (!name && next_line(&table))
        if (parse_id(table.fields[PASSWD_UID], &id) && id == wanted)
            name = copy_text(table.fields[PASSWD_NAME]);
    return name ? name : xasprintf("%u", (unsigned)wanted);
}

char *passwd_user_name(uid_t uid)
{
    return name_in("/etc/passwd", uid);
}

char *passwd_group_name(gid_t gid)
{
    return name_in("/etc/group", gid);
}

void passwd_clear_user(struct user *user)
{
    buffer_clear(&user->groups);
    free(user->name);
    free(user->home);
    free(user->shell);
    *user = (struct user){0};
}
