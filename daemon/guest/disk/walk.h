/* Adds up a place's files. It follows no link, enters no other mount, and blocks. */
#pragma once

#include "daemon/guest/disk/disk_usage.h"

void walk_place(struct tally *tally, const struct place *place);
