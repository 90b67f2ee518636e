#include "daemon/backend/guest_program.h"

#include "protocol/embed.h"

EMBED_FILE(guest_program, GUEST_PROGRAM_PATH)
