/* Parses the records of a pax header, for the tar reader. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/tar_format.h"

enum pax_time {
    PAX_TIME_UNSAID,
    PAX_TIME_GIVEN,
    PAX_TIME_DELETED,
};

/* What takes the place of a header's fields. It starts as zeros, and owns its strings. */
struct tar_pax {
    char *name;
    char *target;
    bool has_size;
    uint64_t size;
    enum pax_time time;
    struct timespec modified;
    bool is_sparse;
};

/* Adds what `records` say, and passes over other keywords. False if they are malformed. */
bool tar_pax_read(struct tar_pax *pax, struct bytes records);

void tar_pax_clear(struct tar_pax *pax);
