/* Tells the requests that a web page has made, by the headers that a page cannot leave out. */
#pragma once

#include "daemon/gateway/http/exchange.h"

bool browser_page_sent(const struct exchange *exchange);

/* Whether the page that sent it came from the request's own `Host`. */
bool browser_is_same_origin(const struct exchange *exchange);
