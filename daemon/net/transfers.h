/* libcurl's transfers on the event loop, and the connections that they share. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>

struct transfers;

/* `owner` is the transfer's CURLOPT_PRIVATE. It comes from outside libcurl. */
typedef void transfers_done_fn(void *owner, CURLcode result);

struct transfers *transfers_new(struct event_base *base, long max_idle_connections,
                                transfers_done_fn *done);

/* Every transfer must have been removed, and not from `done`. Accepts NULL. */
void transfers_free(struct transfers *transfers);

CURLMcode transfers_add(struct transfers *transfers, CURL *easy);
void transfers_remove(struct transfers *transfers, CURL *easy);
