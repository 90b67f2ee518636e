/* Sends a local folder as one archive, with no times and no hard links. */
#pragma once

#include "client/sandboxctl/copy/source.h"

/* False if it did not all arrive, which is reported only if the transfer has stopped. */
bool upload_archive(struct source *source);
