/*
 * What PID 1 and a worker say to each other, over a socket that keeps packets whole. Both are the
 * same executable, so none of this has to stay as it is.
 *
 * PID 1 sends an order. The worker answers with a reply, and if the order left processes behind,
 * with REPORT_EMPTY once they have ended. Only then does it take another.
 */
#pragma once

#include "protocol/message.h"

/* The descriptors that a worker is started with, besides /dev/null as its standard streams. */
enum {
    WORKER_SOCKET_FD = 3,
    WORKER_SLATE_FD,
    WORKER_PROGRAM_FD,
    WORKER_FD_COUNT
};

/*
 * An order is a message. An IDENTITY binds the worker to it for life; without one, the worker acts
 * with the guest's own rights. "Account" stands for IDENTITY, HOME, WORKDIR and [SHELL].
 */
enum order_kind {
    /*
     * [USER] [HOME] [IMAGE_HOME] [WORKDIR] [OWN_IDENTITY] CAPABILITIES CALLERS_MOUNT*
     *     -> OWN | (IDENTITY NAME HOME [WORKDIR] [SHELL] WARNING*)
     */
    ORDER_PREPARE = 1,
    ORDER_LOGIN,      /* account, VARIABLE* -> [WARNING] VARIABLE*; neither if there is no shell */
    ORDER_EXEC,       /* account and the request -> nothing: the slate has the outcome */
    ORDER_SESSION,    /* account, [LOGIN] VARIABLE* -> nothing: it writes a first state */
    ORDER_READ_FILE,  /* account and the request -> the result */
    ORDER_WRITE_FILE, /* account and the request -> the result */
    ORDER_TREE,       /* account and the request -> the result */
    ORDER_UNDO,       /* IDENTITY PATH [SIZE]: removes a file, or cuts it back to SIZE */
    ORDER_GRANT,      /* SIZE: not an order of its own, but the answer to REPORT_CLAIM */
};

/* Fields that never cross the channel. */
#define ORDER_FIELD(number) ((enum field)(0x8000 + (number)))
#define ORDER_IDENTITY ORDER_FIELD(1) /* bytes: see identity.h */
#define ORDER_UID ORDER_FIELD(2)
#define ORDER_GID ORDER_FIELD(3)
#define ORDER_GROUPS ORDER_FIELD(4)         /* bytes: an array of gid_t */
#define ORDER_NAME ORDER_FIELD(5)           /* string */
#define ORDER_SHELL ORDER_FIELD(6)          /* string: the user's login shell */
#define ORDER_IMAGE_HOME ORDER_FIELD(7)     /* string: HOME as the guest found it */
#define ORDER_OWN_IDENTITY ORDER_FIELD(8)   /* bytes: that of the sandbox's own user */
#define ORDER_OWN ORDER_FIELD(9)            /* flag: USER is another way to name that one */
#define ORDER_CALLERS_MOUNT ORDER_FIELD(10) /* bytes: see mounts.h */
#define ORDER_REPORT_START ORDER_FIELD(11)  /* flag: send REPORT_STARTED even with no input */
#define ORDER_ADVANCE ORDER_FIELD(12)       /* with WATCHED: what may be written without a claim */

enum report {
    REPORT_STARTED = 1 << 0, /* the command holds its input, so PID 1 must let go of it */
    REPORT_REPLY = 1 << 1,   /* the packet holds the reply */
    REPORT_EMPTY = 1 << 2,   /* the worker has no descendants */
    REPORT_ABANDON = 1 << 3, /* those that it has are to be killed */
    REPORT_CLAIM = 1 << 4, /* with WATCHED in its order, it waits for room for the slate's claim */
};

/* After the standard streams comes an empty file in memory, for a session's next state. */
#define ORDER_STATE_FILE 3
#define ORDER_STREAMS 4
#define ORDER_MAX_PACKET ((size_t)160 << 10)

/* An order as PID 1 holds it. It owns the message and the descriptors; an absent one is -1. */
struct order {
    enum order_kind kind;
    struct buffer message;
    int streams[ORDER_STREAMS];
};

#define ORDER_INIT(order_kind) ((struct order){(order_kind), {0}, {-1, -1, -1, -1}})

void order_clear(struct order *order);

/* Never blocks. False, with errno, on failure. */
bool order_send(int socket, const struct order *order);

/* Waits for the next order. False when PID 1 has hung up. */
bool order_receive(int socket, struct order *order);

void order_send_report(int socket, unsigned reports, struct bytes reply);

/*
 * Reads a report into `room`, which holds ORDER_MAX_PACKET bytes. Never blocks: 0 means that there
 * is none yet, and -1 that the worker has hung up.
 */
int order_receive_report(int socket, uint8_t *room, struct bytes *reply);
