#include "daemon/policy/caller.h"

#include <sha2.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NO_UID ((uid_t)-1)
#define UID_DIGITS 8
#define FILES_NAME_DIGITS 40

struct caller {
    size_t references;
    uid_t uid;
    char *name; /* NULL for a local user */
    char *title;
    char *user;
};

static struct caller *caller_new(uid_t uid, const char *name)
{
    struct caller *caller = xmalloc(sizeof(*caller));

    *caller = (struct caller){1, uid, xstrdup(name)};
    caller->title = name ? xasprintf("caller %s", name) : xasprintf("uid %u", uid);
    return caller;
}

const struct caller *caller_new_user(uid_t uid, gid_t gid)
{
    struct caller *caller = caller_new(uid, NULL);

    caller->user = xasprintf("%u:%u", uid, gid);
    return caller;
}

const struct caller *caller_ref(const struct caller *caller)
{
    ((struct caller *)caller)->references++;
    return caller;
}

void caller_unref(const struct caller *caller)
{
    if (!caller || --((struct caller *)caller)->references > 0)
        return;
    free(caller->name);
    free(caller->title);
    free(caller->user);
    free((struct caller *)caller);
}

void caller_unref_at(const struct caller **caller)
{
    caller_unref(*caller);
}

int caller_compare(const struct caller *one, const struct caller *other)
{
    if (one->uid != other->uid)
        return one->uid < other->uid ? -1 : 1;
    return one->name && other->name ? strcmp(one->name, other->name) : 0;
}

bool caller_same(const struct caller *one, const struct caller *other)
{
    return caller_compare(one, other) == 0;
}

bool caller_trusts_uid(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

bool caller_is_trusted(const struct caller *caller)
{
    return caller_trusts_uid(caller->uid);
}

uid_t caller_uid(const struct caller *caller)
{
    return caller->uid;
}

const char *caller_title(const struct caller *caller)
{
    return caller->title;
}

const char *caller_user(const struct caller *caller)
{
    return caller->user;
}

/* Stored files go by this name, so it must never change. */
char *caller_name_files(const struct caller *caller, const char *task_id)
{
    AUTO_FREE char *text = caller->name
                               ? xasprintf("%zu:%s%s", strlen(caller->name), caller->name, task_id)
                               : xstrdup(task_id);
    char digest[SHA256_DIGEST_STRING_LENGTH];

    SHA256Data((const uint8_t *)text, strlen(text), digest);
    return xasprintf("%08x%.32s", caller->uid, digest);
}

bool caller_is_files_name(const char *text)
{
    return strspn(text, "0123456789abcdef") == FILES_NAME_DIGITS && !text[FILES_NAME_DIGITS];
}

const struct caller *caller_from_files_name(const char *name)
{
    AUTO_FREE char *digits = xstrndup(name, UID_DIGITS);
    uid_t uid = (uid_t)strtoul(digits, NULL, 16);

    return caller_new(uid, uid == NO_UID ? "" : NULL);
}

json_t *caller_add_to_record(const struct caller *caller, json_t *record)
{
    json_object_set_new(record, "owner", json_integer(caller->uid));
    if (caller->name)
        json_object_set_new(record, "caller", json_string(caller->name));
    return record;
}

struct error *caller_from_record(const json_t *record, const struct caller **caller)
{
    const json_t *owner = json_object_get(record, "owner");
    const char *name = json_string_value(json_object_get(record, "caller"));
    json_int_t uid = json_integer_value(owner);

    if (!json_is_integer(owner) || uid != (uid_t)uid || (uid == NO_UID) != (name != NULL))
        return error_new(ERROR_INTERNAL, "its owner is no uid");
    *caller = caller_new((uid_t)uid, name);
    return NULL;
}
