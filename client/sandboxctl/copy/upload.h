/* Copying a folder into a sandbox. */
#pragma once

#include "client/sandboxctl/command.h"

/* Puts the content of the folder `local` in the folder `remote`. Returns an exit status. */
int upload_folder(struct invocation *invocation, const char *local, const char *remote);
