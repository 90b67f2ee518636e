/* Adds up a place's files. It follows no link, enters no other mount, and blocks. */
#pragma once

#include "daemon/guest/disk/tally.h"

void walk_place(struct tally *tally, const struct place *place);
