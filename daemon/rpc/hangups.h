/*
 * Notices that the other end of a socket has closed, while that socket is not being read.
 *
 * libevent cannot: to it a close looks like a half-close, which stays ready for ever.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct hangups;

struct hangup_watch {
    /* Runs at most once. It must not forget any watch. */
    void (*closed)(void *owner);
    void *owner;
};

/* NULL, with errno, if it could not get a descriptor. */
struct hangups *hangups_new(struct event_base *base);
void hangups_free(struct hangups *hangups);

/* Borrows `watch` until `fd` is forgotten, which must be before it is closed. False, with errno. */
bool hangups_watch(struct hangups *hangups, int fd, struct hangup_watch *watch);
void hangups_forget(struct hangups *hangups, int fd);

/* Whether the other end of `fd` has closed by now. */
bool hangups_check(int fd);
