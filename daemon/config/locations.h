/* Where things are when nothing names them. Each gives a new string, or NULL if it cannot tell. */
#pragma once

#include <sys/types.h>

char *locations_config_file(uid_t uid);
char *locations_socket(uid_t uid);
char *locations_state_dir(uid_t uid);
