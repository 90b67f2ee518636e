/* Temporary files that the daemon and the guest make in a sandbox. A new guest removes them. */
#pragma once

#define SCRATCH_FOLDER "/tmp"

/* Their names, as for fnmatch(). */
#define SCRATCH_DIGITS "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define SCRATCH_PATTERN ".sandboxd-" SCRATCH_DIGITS SCRATCH_DIGITS SCRATCH_DIGITS SCRATCH_DIGITS

/* A file in a call's scratch folder, with the warning to give if the call never ends. */
#define SCRATCH_WARNING "unfinished"

/* A file that stays, so that gVisor does not put a tmpfs over the folder. */
#define SCRATCH_KEEPER ".sandboxd-keep"
