/* The one user of a sandbox, as seen from inside. */
#pragma once

#include "protocol/error.h"

struct account {
    unsigned uid;
    unsigned gid;
    const char *name; /* these two are constants */
    const char *home;
};

/* Takes the `user` setting, where NULL is root. The host's accounts mean nothing here. */
struct error *account_parse(const char *user, struct account *account) MUST_USE;

/* The content of /etc/passwd and of /etc/group. The caller frees them. */
char *account_passwd(const struct account *account);
char *account_group(const struct account *account);
