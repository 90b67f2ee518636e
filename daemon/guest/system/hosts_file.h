/* /etc/hosts, which an engine leaves empty if it is told to set up no network at all. */
#pragma once

#include "daemon/guest/system/mounts.h"

/*
 * Makes `localhost` and the hostname resolve, if the file is empty and on the root file system.
 * Only before any command has run. False, with errno, if it could not be written.
 */
bool hosts_file_fill(const struct mounts *mounts);
