/* Which code serves which request. */
#pragma once

#include "daemon/gateway/upstream/upstream.h"

void routes_serve(struct upstreams *upstreams, struct exchange *exchange);
