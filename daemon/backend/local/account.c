#include "daemon/backend/local/account.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/added_user.h"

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

struct error *account_parse(const char *user, struct account *account)
{
    AUTO_FREE char *copy = xstrdup(user ? user : "root");
    char *group = copy;
    const char *name = strsep(&group, ":");

    if (!group && strcmp(name, ADDED_USER) == 0) {
        account->uid = account->gid = ADDED_USER_FIRST_ID;
        account->name = ADDED_USER;
        account->home = ADDED_USER_HOME;
        return NULL;
    }
    if (!parse_id(name, &account->uid) || !parse_id(group ? group : name, &account->gid))
        return error_param(
            ERROR_UNSUPPORTED, "user",
            "the local back end has no user `%s`: give `user` as root, nobody, user, a "
            "uid or uid:gid",
            copy);
    account->name = account->uid == 0 ? "root" : account->uid == NOBODY ? "nobody" : "sandbox";
    account->home = account->uid == 0 ? "/root" : "/home/sandbox";
    return NULL;
}

char *account_passwd(const struct account *account)
{
    return xasprintf(
        "%s%s:x:%u:%u::%s:/bin/bash\n%s", account->uid == 0 ? "" : "root:x:0:0::/root:/bin/bash\n",
        account->name, account->uid, account->gid, account->home,
        account->uid == NOBODY ? "" : "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n");
}

char *account_group(const struct account *account)
{
    static const char fixed[] = "root:x:0:\nnogroup:x:65534:\n";

    if (account->gid == 0 || account->gid == NOBODY)
        return xstrdup(fixed);
    return xasprintf("%s%s:x:%u:\n", fixed,
                     strcmp(account->name, ADDED_USER) == 0 ? ADDED_USER : "sandbox", account->gid);
}
