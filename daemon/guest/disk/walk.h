/* Adds up the files in a storage area. It follows no link, enters no other mount, and blocks. */
#pragma once

#include "daemon/guest/disk/disk_usage.h"

void walk_area(struct disk_usage *usage, const struct storage_area *area);
