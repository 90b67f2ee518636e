/* Users and groups, from the sandbox's own /etc/passwd and /etc/group, which may hold anything. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "protocol/buffer.h"

#define AUTO_USER __attribute__((cleanup(passwd_clear_user)))

/* All zeros is an empty one. */
struct user {
    uid_t uid;
    gid_t gid;
    bool group_given;
    struct buffer groups; /* gid_t */
    char *name;           /* these three are NULL without an entry */
    char *home;
    char *shell;
};

/*
 * Resolves a name or uid, with an optional `:group`, as Docker does: a number needs no entry, and
 * then has group 0; naming a group drops the others. False leaves a result in `failure`.
 */
bool passwd_resolve(const char *text, struct user *user, struct buffer *failure);

/* Whether there is an entry for `name`, or if that is NULL for `uid`. */
bool passwd_has_user(const char *name, uid_t uid);

/* Whether a group has that name or that gid. */
bool passwd_has_group(const char *name, gid_t gid);

/* The user and groups that this process has. */
void passwd_describe_self(struct user *user);

/* The name of a user or a group, or else its number. The caller frees it. */
char *passwd_user_name(uid_t uid);
char *passwd_group_name(gid_t gid);

void passwd_clear_user(struct user *user);
