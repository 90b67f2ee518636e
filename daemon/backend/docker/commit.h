/* The images of snapshots. */
#pragma once

#include "daemon/backend/backend.h"

/* No method calls these yet. */
#define commit_sandbox NULL
#define commit_remove NULL
