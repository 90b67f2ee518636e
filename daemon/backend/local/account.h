/* The one user of a sandbox, as seen from inside. */
#pragma once

#include "protocol/error.h"

struct person {
    unsigned uid;
    unsigned gid;
    const char *name; /* these two are constants */
    const char *home;
};

/* Takes the `user` setting, where NULL is root. The host's accounts mean nothing here. */
struct error *person_parse(const char *user, struct person *person) MUST_USE;

/* The content of /etc/passwd and of /etc/group. The caller frees them. */
char *person_passwd(const struct person *person);
char *person_group(const struct person *person);
