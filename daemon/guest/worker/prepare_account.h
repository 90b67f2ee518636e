/* WORKER_PREPARE: with the guest's own rights, finds a user and makes its home and the workdir. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn prepare_account;
