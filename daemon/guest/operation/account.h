/*
 * A cache of the users that commands run as: each one's ids, home and login variables. A worker
 * looks a user up when it is first needed. The first account is the sandbox's own.
 */
#pragma once

#include "daemon/guest/process/worker_pool.h"
#include "daemon/guest/system/mounts.h"

struct account;

/* Exactly one of the two is given, and only lent. `failure` is a result. */
typedef void account_ready_fn(void *context, const struct account *account, struct bytes failure);

/* It lives inside its owner, who fills in the first three fields. */
struct account_waiter {
    account_ready_fn *ready;
    void *context;
    bool needs_variables;
    struct list link;
};

/* Lives as long as the guest. */
struct accounts *accounts_new(struct loop *loop, struct worker_pool *pool);

/* Sets the sandbox up from a SETUP request, unless that is done or under way. Borrows `mounts`. */
void accounts_set_up(struct accounts *accounts, struct bytes setup, const struct mounts *mounts);

/*
 * Finds the account of `user`, or the sandbox's own for NULL. Returns it if it is ready; otherwise
 * returns NULL, and answers `waiter` later, unless that is withdrawn.
 */
const struct account *accounts_find(struct accounts *accounts, const char *user,
                                    struct account_waiter *waiter);
void account_withdraw(struct account_waiter *waiter);

/* Equal for two accounts with the same rights. See identity.h. */
struct bytes account_identity(const struct account *account);

/* Each adds fields to a message. */
void account_put(const struct account *account,
                 struct buffer *worker_request); /* see worker_request.h */
/* In place of that, for a file operation with ELEVATED. */
void account_put_elevated(const struct account *account, struct buffer *worker_request);
void account_put_folders(const struct account *account, struct buffer *worker_request);
void account_put_variables(const struct account *account, struct buffer *worker_request);
/* The image's variables, and LOGIN unless the user's start-up files are known to fail. */
void account_put_login(const struct account *account, struct buffer *worker_request);
void account_put_setup_result(const struct account *account, struct buffer *result);
