/* A method, as protocol/openrpc.json has it. Its parameters are checked against this before it
 * runs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct call;

/* Only call_answer(), call_fail() and call_defer() make one, so no handler can forget its call. */
struct call_status {
    struct call_status_seal *seal;
};

enum param_type {
    PARAM_BOOLEAN,
    PARAM_STRING,    /* without NUL */
    PARAM_NAME,      /* a string of 1 to 256 bytes, without NUL */
    PARAM_PATH,      /* a string that is not empty, without NUL */
    PARAM_CHOICE,    /* one of `choices` */
    PARAM_COUNT,     /* a whole number, 0 or more */
    PARAM_SHORT,     /* a whole number from 1 to 65535 */
    PARAM_SIZE,      /* protocol/units.h */
    PARAM_SECONDS,   /* protocol/units.h */
    PARAM_MODE,      /* an octal string, up to "7777" */
    PARAM_STRINGS,   /* an array of PARAM_STRING */
    PARAM_VARIABLES, /* an object of PARAM_STRING, whose keys are not empty and have no `=` */
    PARAM_LABELS,    /* an object of PARAM_STRING */
    PARAM_TERMINAL,  /* an object of `rows` and `cols`, each from 1 to 65535 */
    PARAM_REQUEST,   /* the id of a call: see call_find() */
    PARAM_BYTES,     /* a string in the call's `encoding`: see call_input(). One for each method */
    PARAM_ANY,       /* the method checks it */
};

struct param {
    const char *name;
    enum param_type type;
    bool required;
    const char *const *choices; /* ends with NULL */
};

enum encoding {
    ENCODING_UTF8,
    ENCODING_BASE64,
    ENCODING_RAW, /* streamed bytes follow their line, and those inside one are base64 */
};

extern const char *const method_encodings[]; /* in that order */

/* The row of a method that has byte fields. */
#define PARAM_ENCODING                                        \
    {                                                         \
        "encoding", PARAM_CHOICE, .choices = method_encodings \
    }

#define METHOD_DEFAULT_TIMEOUT 60.0

/* `context` is the one that the server was given. */
typedef struct call_status method_fn(struct call *call, void *context);

struct method {
    const char *name;
    /* Ends with a row of zeros; NULL is none. Every method also takes `timeout`. */
    const struct param *params;
    /* Optional: further names, which the method checks itself. NULL past the last. */
    const char *(*further)(size_t index);
    /* Seconds, when the call names no `timeout`. 0 stands for METHOD_DEFAULT_TIMEOUT. */
    double timeout;
    /* It relieves other calls or answers at once, so a full count of calls does not refuse it. */
    bool always_admitted;
    /* The call's `timeout` bounds what it starts. The call itself has the default. */
    bool passes_timeout_on;
    /* Its bytes are never text, so `encoding` is base64 by default. */
    bool is_binary;
    /* It always acts as if it had `stream`, or `stream_input`. */
    bool streams, streams_input;
    /* A task's key may call it, with no other `task_id` than its own. */
    bool open_to_task_keys;
    method_fn *handle;
};

struct method_table {
    const struct method *rows; /* sorted by name */
    size_t count;
};
