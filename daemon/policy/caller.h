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
/* The key that it came with says whether it is trusted. */
const struct caller *caller_new_named(const char *name, bool trusted);
/* The same caller, but bound by the policy whoever it is. */
const struct caller *caller_new_untrusted(const struct caller *caller);
const struct caller *caller_ref(const struct caller *caller);
void caller_unref(const struct caller *caller); /* accepts NULL */
void caller_unref_at(const struct caller **caller);

/* `invalid_params`, unless a key may give its caller this name. */
struct error *caller_check_name(const char *name) MUST_USE;

/* Orders callers. 0 means that they share their tasks: neither group nor trust counts. */
int caller_compare(const struct caller *one, const struct caller *other);
bool caller_same(const struct caller *one, const struct caller *other);

/* The policy does not bind root, the daemon's own user, or the holder of a trusted key. */
bool caller_is_trusted(const struct caller *caller);
bool caller_trusts_uid(uid_t uid);

/* For results and the journal. A caller with only a name has (uid_t)-1. */
uid_t caller_uid(const struct caller *caller);
bool caller_has_uid(const struct caller *caller);

/* Adds `owner` to an item of a listing, and `caller` where a uid does not tell. Returns it. */
json_t *caller_add_to_listing(const struct caller *caller, json_t *item);

/* These three are borrowed. */
const char *caller_name(const struct caller *caller);  /* its name, or "uid:1000" */
const char *caller_title(const struct caller *caller); /* for sentences: "uid 1000" */
const char *caller_user(const struct caller *caller);  /* "UID:GID", or NULL if it has none */

/* A new string of hexadecimal digits that names the persistent files of one of its tasks. */
char *caller_name_files(const struct caller *caller, const char *task_id);
bool caller_is_files_name(const char *text);

/* A new caller: as much of their owner as such a name tells. */
const struct caller *caller_from_files_name(const char *name);

/* In a stored record: `owner`, and with a name `caller` and `trusted`. No group is stored. */
json_t *caller_add_to_record(const struct caller *caller, json_t *record); /* returns `record` */
struct error *caller_from_record(const json_t *record, const struct caller **caller) MUST_USE;
