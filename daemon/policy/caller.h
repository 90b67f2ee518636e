/*
 * Who makes a call, and so who owns a task or a snapshot: a local user, or a caller that has only a
 * name. Immutable, and counted by reference.
 */
#pragma once

#include <sys/types.h>

#include "protocol/error.h"

struct caller;

#define AUTO_CALLER __attribute__((cleanup(caller_unref_at)))

const struct caller *caller_new_user(uid_t uid, gid_t gid);
const struct caller *caller_ref(const struct caller *caller);
void caller_unref(const struct caller *caller); /* accepts NULL */
void caller_unref_at(const struct caller **caller);

/* Orders callers. 0 means that they share their tasks: a user's group does not count. */
int caller_compare(const struct caller *one, const struct caller *other);
bool caller_same(const struct caller *one, const struct caller *other);

/* Root and the daemon's own user are trusted: the policy does not bind them. */
bool caller_is_trusted(const struct caller *caller);
bool caller_trusts_uid(uid_t uid);

/* For results and the journal. A caller with only a name has (uid_t)-1. */
uid_t caller_uid(const struct caller *caller);

/* These two are borrowed. */
const char *caller_title(const struct caller *caller); /* for sentences: "uid 1000" */
const char *caller_user(const struct caller *caller);  /* "UID:GID", or NULL if it has none */

/* A new string of hexadecimal digits that names the persistent files of one of its tasks. */
char *caller_name_files(const struct caller *caller, const char *task_id);
bool caller_is_files_name(const char *text);

/* A new caller: as much of their owner as such a name tells. */
const struct caller *caller_from_files_name(const char *name);

/* In a stored record: `owner`, and `caller` if it has a name. A user's group is not stored. */
json_t *caller_add_to_record(const struct caller *caller, json_t *record); /* returns `record` */
struct error *caller_from_record(const json_t *record, const struct caller **caller) MUST_USE;
