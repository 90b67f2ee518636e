/*
 * A list, a page at a time. The token for the next page is the last item's sort key, so items that
 * come or go meanwhile do not shift the others.
 */
#pragma once

#include "daemon/gateway/e2b/request.h"

/* `items` is an object, by sort key. It reads `limit` and `nextToken`. */
void pages_answer(struct request *request, const json_t *items, bool is_descending);
