/*
 * New content for a file, kept apart until all of it is there. Where the file system allows, a
 * draft has no name until it is put in place; while it has one, the slate knows it.
 *
 * Each failure leaves errno.
 */
#pragma once

#include <sys/stat.h>

#include "daemon/guest/ipc/worker_shared.h"
#include "daemon/guest/worker/files/disk_reservation.h"
#include "protocol/buffer.h"

#define AUTO_DRAFT __attribute__((cleanup(draft_free_at)))

struct draft *draft_open_beside(struct slate *slate, const char *path, mode_t mode);

/* For a file whose folder cannot be written. It can only be copied from. */
struct draft *draft_open_elsewhere(struct slate *slate);

void draft_free_at(struct draft **variable); /* accepts NULL, and keeps errno */

/* Takes all that comes through a pipe. */
bool draft_fill(struct draft *draft, int pipe, struct allowance *allowance);
size_t draft_size(const struct draft *draft);

/*
 * Renames the draft to `path`, with `mode`, and the owner and attributes of `old` if there is one.
 * With `exclusive`, a file that has appeared there meanwhile is EEXIST.
 */
bool draft_publish(struct draft *draft, const char *path, mode_t mode, const struct stat *old,
                   bool exclusive);

/* Gives up on a rename, and shows the content, which is valid as long as the draft is. */
bool draft_map(struct draft *draft, struct bytes *content);
