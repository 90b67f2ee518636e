/*
 * A guest's standard streams: three FIFOs in its sandbox's folder. It holds both ends of each, so
 * it notices nothing when a daemon goes, and the next daemon opens them again.
 *
 * bubblewrap holds a lock on one of them. The kernel names the holder of a lock, which unlike a
 * stored number never stands for another process.
 */
#pragma once

#include "daemon/net/byte_stream.h"
#include "protocol/error.h"

struct error *fifos_make(const char *folder) MUST_USE;

/* In the child that will become bubblewrap: makes them its own, and takes the lock. */
struct error *fifos_take(const char *folder) MUST_USE;

/* The reading end of standard error, or -1. What a guest wrote is kept while this is open. */
int fifos_open_errors(const char *folder);

/* A new stream. The error is `sandbox_lost` if the guest is not running. */
struct error *fifos_connect(struct event_base *base, const char *folder,
                            struct byte_stream **stream) MUST_USE;

/* Kills every process of the sandbox, if it has any. It blocks until they are gone. */
struct error *fifos_kill_holder(const char *folder) MUST_USE;
