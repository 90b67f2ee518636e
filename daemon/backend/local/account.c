#include "daemon/backend/local/account.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Also the owner that the kernel shows for every file of another user. */
#define NOBODY 65534

static bool parse_id(const char *text, unsigned *id)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);

    if (strcmp(text, "root") == 0)
        number = 0;
    else if (strcmp(text, "nobody") == 0 || strcmp(text, "nogroup") == 0)
        number = NOBODY;
    else if (end == text || *end || number >= UINT_MAX)
        return false;
    *id = (unsigned)number;
    return true;
}

struct error *person_parse(const char *user, struct person *person)
{
    AUTO_FREE char *copy = xstrdup(user ? user : "root");
    char *group = copy;
    const char *name = strsep(&group, ":");

    if (!parse_id(name, &person->uid) || !parse_id(group ? group : name, &person->gid))
        return error_param(ERROR_UNSUPPORTED, "user",
                           "the local back end has no user `%s`: give `user` as root, nobody, a "
                           "uid or uid:gid",
                           copy);
    person->name = person->uid == 0 ? "root" : person->uid == NOBODY ? "nobody" : "sandbox";
    person->home = person->uid == 0 ? "/root" : "/home/sandbox";
    return NULL;
}

char *person_passwd(const struct person *person)
{
    return xasprintf(
        "%s%s:x:%u:%u::%s:/bin/bash\n%s", person->uid == 0 ? "" : "root:x:0:0::/root:/bin/bash\n",
        person->name, person->uid, person->gid, person->home,
        person->uid == NOBODY ? "" : "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n");
}

char *person_group(const struct person *person)
{
    static const char fixed[] = "root:x:0:\nnogroup:x:65534:\n";

    if (person->gid == 0 || person->gid == NOBODY)
        return xstrdup(fixed);
    return xasprintf("%ssandbox:x:%u:\n", fixed, person->gid);
}
