/* Linux capabilities by name. */
#pragma once

/* "CHOWN" for CAP_CHOWN, or NULL past the last one. */
const char *capability_name(unsigned number);

/* Takes a name in either case, with or without `CAP_`. Returns -1 for an unknown one. */
int capability_number(const char *name);
