/*
 * When a sandbox is paused or stopped, which is called parking, and when it resumes. For the files
 * of this folder: calls park a sandbox and resume it by the kinds of their holds.
 *
 * Parking waits for a moment with no call in flight, and holds none up meanwhile, since those may
 * need a later one in order to end. Only `on_ttl` and sandbox_interrupt() fail them instead. Once
 * it has begun, it is carried through.
 */
#pragma once

#include "daemon/sandbox/sandbox.h"

/* `unsupported` if `settings` would have it stopped in time, and that would lose files. */
struct error *parking_check_on_idle(const struct sandbox *sandbox, const struct settings *settings)
    MUST_USE;

/* While it is ready or parked. True if it is now to be parked, as its lease says. */
bool parking_begin(struct sandbox *sandbox);

/* While it is parked. True if the next call needs it, and its container is on the way back. */
bool parking_begin_resume(struct sandbox *sandbox);

/* The kinds of hold that can be granted now, while it is ready or parked. */
unsigned parking_served_kinds(const struct sandbox *sandbox);

/* How it has ended. */
void parking_note_parked(struct sandbox *sandbox);
void parking_note_refused(struct sandbox *sandbox, const struct error *error);
void parking_note_ready(struct sandbox *sandbox);

bool parking_prevents_idling_out(const struct sandbox *sandbox);

/* As lease_time_left(), for `max_parked`. It is also the time to look at `on_idle` or `on_ttl`. */
double parking_time_left(struct sandbox *sandbox, double now, char **why);
