/*
 * Where `get` writes. A regular file is written beside its place, and moved there once it is whole.
 * Anything else, such as a device or a pipe, is written as it is.
 */
#pragma once

#include <sys/types.h>

#include "client/sandboxctl/relay.h"

struct destination;

#define AUTO_DESTINATION __attribute__((cleanup(destination_free_at)))

/*
 * Opens `local`, or if that is a folder, `name` in it. `-` is standard output. A regular file gets
 * `mode`. Returns NULL, having reported why, if it cannot.
 */
struct destination *destination_open(const char *local, const char *name, mode_t mode);

/* Valid as long as the destination is. */
struct endpoint destination_endpoint(const struct destination *destination);

/* Makes the content take effect. Returns an exit status. */
int destination_commit(struct destination *destination);

/* Discards content that was not committed. */
void destination_free_at(struct destination **variable);
