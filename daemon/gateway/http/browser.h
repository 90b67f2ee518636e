/* Tells the requests that a web page has made, by the headers that a page cannot leave out. */
#pragma once

#include "daemon/gateway/http/exchange.h"

bool browser_page_sent(const struct exchange *exchange);
