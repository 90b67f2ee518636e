/*
 * What the daemon can ask of a guest: the operations, and the fields of their messages.
 *
 * Sandboxes outlive an upgrade of the daemon: never change a number or a meaning here. After a
 * release, raise GUEST_VERSION with each addition, and send it only to a guest of that version,
 * unless it is a field that an older one may safely pass over.
 */
#pragma once

#include <stddef.h>

#define GUEST_VERSION 2

#define GUEST_MAX_REQUEST ((size_t)1 << 30)
#define GUEST_MAX_RESULT ((size_t)2 << 20)
#define GUEST_MAX_STREAMS 4096
#define GUEST_MAX_ARCHIVE_ENTRIES 500000
#define GUEST_STALL_SECONDS 30
#define GUEST_INTERRUPT_SECONDS 3
#define GUEST_MAX_RECORD ((size_t)8 << 20)
#define GUEST_KEPT_OUTPUT ((size_t)1 << 20)
#define GUEST_MAX_TAG 4096
#define GUEST_FIRST_FOLLOW_SECONDS 10

/*
 * A request holds OPERATION and the fields before the arrow; its result holds those after it, or
 * else FAILURE. Fields in brackets may be absent, and starred ones are lists. A path or CWD may be
 * relative to the workdir, or start with `~`. An absent USER is the sandbox's own.
 */
enum operation {
    /*
     * [USER] WORKDIR [HOME] CAPABILITIES [DISK] SINCE [NEW | ORIGIN] [CPUS] PATH*
     *     -> WORKDIR HOME WARNING* [WATCHED] [ORIGIN]
     *
     * The first request to a new guest. It makes the workdir and the home, gives up what commands
     * must not have, and takes the login shell's variables. An absent USER is the one that the
     * guest was started as. A guest that is already set up changes nothing, and answers as before.
     *
     * PATH lists the caller's own mounts: the guest changes no owner or mode in or below one, and
     * counts nothing there as DISK. WATCHED says that no quota holds the sandbox to DISK, so that
     * the guest watches what it has written to disk, in the image since SINCE and in its volumes.
     * The result has GVISOR if that is the guest's kernel. A NEW guest of version 2 chooses
     * ORIGIN, which the daemon keeps and gives to each later one; SINCE stands in for a lost one.
     */
    OPERATION_SETUP = 1,

    /* VARIABLE* DEFAULT* -> nothing. Replaces the sandbox's `env`, which only the guest keeps. */
    OPERATION_SET_ENV = 2,

    /* nothing -> VARIABLE*, as last set */
    OPERATION_GET_ENV = 3,

    /*
     * [BRIEF] -> [CPU] [MEMORY] [PIDS] [PEAK_MEMORY] [DISK], of the whole sandbox
     *
     * The last two are from version 2. DISK may need measuring, which FRAME_CANCEL gives up on,
     * and BRIEF leaves it out.
     */
    OPERATION_USAGE = 4,

    /*
     * (COMMAND | ARGUMENT*) [CWD] [USER] VARIABLE* [INPUT] [MERGE_STDERR] [LOGIN] [MAX_OUTPUT]
     *     [SESSION] [ROWS COLUMNS] FORWARDED* [KEEP]
     *     -> (EXIT_CODE | SIGNAL | ERRNO) [KILLED] STDOUT_BYTES STDERR_BYTES ELAPSED LIMITS
     *        CPU MEMORY [PROCESS]
     *
     * ERRNO says why the program in ARGUMENT could not start. KILLED says that FRAME_CANCEL came
     * while the command still ran. With MAX_OUTPUT, each stream sends its first
     * MAX_OUTPUT - MAX_OUTPUT / 2 bytes as they come, and up to MAX_OUTPUT / 2 last ones at the
     * end. With KEEP, what the command leaves running becomes the background process PROCESS.
     */
    OPERATION_EXEC = 5,

    /*
     * PATH [USER] [OFFSET] [LENGTH] [MAX_OUTPUT] -> PATH SIZE
     *
     * The content goes as FRAME_DATA. More than MAX_OUTPUT of it is FAILURE_TOO_LARGE.
     */
    OPERATION_READ_FILE = 6,

    /*
     * PATH [USER] [MODE] [APPEND] [DETAILS ATTRIBUTE*] -> PATH SIZE
     *
     * The content comes as FRAME_DATA, and takes effect at FRAME_END. SIZE is the file's. With
     * DETAILS, from version 2, the ATTRIBUTEs then replace those that it has.
     */
    OPERATION_WRITE_FILE = 7,

    /*
     * PROCESS [TIMEOUT GRACE] [CLOSE] [NOTE] [TAG] [LOSSLESS], and the fields of OPERATION_EXEC but
     *     MAX_OUTPUT -> [ERRNO | PID]
     *
     * Starts a background process, which belongs to the guest and outlives the channel. If the
     * guest already has one by that name, running or not, it does nothing. With INPUT, the process
     * gets what OPERATION_FEED gives it, after the FRAME_DATA of this stream up to its FRAME_END,
     * which the answer does not wait for the process to read; CLOSE ends its input there. One whose
     * program could not start is kept like one that has ended.
     *
     * With LOSSLESS, its writes wait sooner than overwrite what a LIVE follower has yet to get, or
     * the first one, for GUEST_FIRST_FOLLOW_SECONDS. Its output is freed once the last such one
     * has had it all. That, TAG and PID are from version 2.
     */
    OPERATION_SPAWN = 8,

    /*
     * PROCESS STDOUT_BYTES STDERR_BYTES [WAIT] [LIVE] [TEXT] [UNTIL_OUTPUT] [BRIEF] [UNREAD]
     *     -> STDOUT_BYTES STDERR_BYTES DROPPED
     *        (RUNNING | [EXIT_CODE | SIGNAL | ERRNO] [KILLED] LIMITS [PROCESS])
     *
     * Sends a background process's output from those offsets on, and answers with the next ones.
     * DROPPED counts what was no longer kept. It answers at once, or with WAIT when the process
     * ends or at FRAME_CANCEL, which leaves the process alone and is no failure. Without LIVE it
     * sends only then, and at most GUEST_KEPT_OUTPUT of each stream. With TEXT, what it sends
     * neither starts nor, while the process runs, ends inside a UTF-8 character. KILLED is by its
     * TIMEOUT. With UNTIL_OUTPUT, the wait also ends once there is something to send. PROCESS is as
     * for OPERATION_EXEC. With BRIEF, from version 2, it sends no output, and the process's NOTE is
     * dropped once its end has been told. With UNREAD, from version 2, it also passes over what
     * any LIVE follower has been sent.
     */
    OPERATION_FOLLOW = 9,

    /*
     * PROCESS [CLOSE] -> nothing
     *
     * Passes the FRAME_DATA, up to FRAME_END, to the process's input, after that of earlier
     * requests.
     */
    OPERATION_FEED = 10,

    /* PROCESS ROWS COLUMNS -> nothing */
    OPERATION_RESIZE = 11,

    /* PROCESS SIGNAL -> nothing. It goes to the process's whole tree. */
    OPERATION_SIGNAL = 12,

    /*
     * [BRIEF] -> ENTRY*, oldest first, each PROCESS COMMAND [RUNNING] [PID] [TAG]. A long COMMAND
     * is cut.
     *
     * With BRIEF, from version 2, it lists those that have a NOTE, with that in place of COMMAND.
     */
    OPERATION_LIST_PROCESSES = 13,

    /* nothing -> [WAIT, if it had to], as soon as no background process with a TIMEOUT runs */
    OPERATION_WAIT_TIMED = 14,

    /*
     * PATH [USER] [DETAILS] -> MODE SIZE MODIFIED [TARGET]
     *
     * No link is followed. MODE includes the type. DETAILS, from version 2, adds PATH OWNER GROUP
     * ATTRIBUTE* [RESOLVED].
     */
    OPERATION_STAT = 15,

    /*
     * PATH [USER] [RECURSIVE [DEPTH]] LENGTH [NAME] [DETAILS] -> [MORE]
     *
     * Sends, as FRAME_DATA, a message of up to LENGTH ENTRYs, in MAX_OUTPUT bytes, that come after
     * NAME in order. Each is NAME, relative to PATH, and the result of OPERATION_STAT. DEPTH
     * is from version 2.
     */
    OPERATION_LIST_DIR = 16,

    OPERATION_MAKE_DIR = 17,  /* PATH [USER] [MODE] -> nothing */
    OPERATION_MAKE_LINK = 18, /* PATH TARGET [USER] -> nothing */
    OPERATION_REMOVE = 19,    /* PATH [USER] [RECURSIVE] -> nothing */

    /*
     * PORT [UNTIL_CLOSED] -> nothing
     *
     * Connects to that TCP port on the sandbox's loopback, and carries its bytes as FRAME_DATA both
     * ways. Each side's FRAME_END is a half-close, and the result follows the second one. With
     * UNTIL_CLOSED, from version 2, it also follows once the server has closed or reset its socket.
     */
    OPERATION_CONNECT = 20,

    /* [PORT] -> PORT. Opens a loopback listener for OPERATION_ACCEPT, unless there is one. */
    OPERATION_LISTEN = 21,

    /* nothing -> nothing. Accepts one connection there, and goes on as OPERATION_CONNECT. */
    OPERATION_ACCEPT = 22,

    /*
     * PATH [USER] -> ENTRIES SIZE DROPPED. From version 2.
     *
     * Unpacks the tar that comes as FRAME_DATA. SIZE is that of its files, and DROPPED counts the
     * special files that were left out. A failure may have ENTRIES too, for those that stay.
     */
    OPERATION_WRITE_ARCHIVE = 23,

    /*
     * PATH [USER] EXCLUDE* [MAX_OUTPUT] -> ENTRIES SIZE DROPPED. From version 2.
     *
     * The tar goes as FRAME_DATA. More than MAX_OUTPUT of it is FAILURE_TOO_LARGE.
     */
    OPERATION_READ_ARCHIVE = 24,

    /*
     * ([SESSIONS] [WHOLE_SCRATCH] [NO_ROOT] [NO_MOUNTS] | PATH* EXCLUDE*) [MAX_OUTPUT]
     *     -> ENTRIES SIZE WARNING* PATH*. From version 2.
     *
     * Sends, as FRAME_DATA, an archive of what has changed on the root since ORIGIN, and of all
     * that the sandbox's own volumes and tmpfs hold. It never has the caller's mounts, /proc, /sys,
     * /dev, /.sandboxd, or the engine's files in /etc. SIZE is the bytes of its files, less holes;
     * the archive takes up to 2 KiB more for each entry. More than MAX_OUTPUT of it is
     * FAILURE_TOO_LARGE. A WARNING tells of what could not be kept.
     *
     * The "scratch folders" are the workdir, the home and /tmp.
     *
     *     SESSIONS       adds the sessions, and so the values of variables: not for storing
     *     WHOLE_SCRATCH  sends the scratch folders whole even where they are on the root, as a
     *                    receiver needs that has them in memory, or is told to ADOPT
     *     NO_ROOT        leaves out the rest of the root, for when an engine's commit has it
     *     NO_MOUNTS      leaves out the volumes and tmpfs, but for the scratch folders. The
     *                    result's PATHs are those that it left out
     *
     * With PATH, it holds just those, whole, less EXCLUDE. One that is missing counts as deleted,
     * and one in the caller's mounts is FAILURE_FILE. A pattern with a slash is tried from the
     * PATH, from the workdir and from the root.
     *
     * The sandbox's processes are stopped until the last byte is read from disk, and new commands,
     * writes and saves wait. They go on however it ends. If the guest can send nothing for
     * GUEST_STALL_SECONDS, it fails, so have the receivers ready first.
     */
    OPERATION_SAVE_CHANGES = 25,

    /*
     * [ADOPT] ([NO_ROOT] | PATH* EXCLUDE*) -> ENTRIES SIZE WARNING*. From version 2.
     *
     * Unpacks such an archive, which comes as FRAME_DATA up to FRAME_END, in a sandbox of the same
     * image where nothing runs. It may follow another. It follows no link, and leaves alone all
     * that an archive never has. It may fail before FRAME_END, and the sandbox is then of no use:
     *
     *     FAILURE_READ_ONLY  the archive changes what is read-only here. Changes to the root come
     *                        first in an archive, so this comes early
     *     FAILURE_INVALID    it is damaged, cut short, or not for these PATHs
     *     FAILURE_FILE       with ENOSPC, it is more than DISK or a tmpfs holds
     *
     * With ADOPT, the source's scratch folders (if they came whole) go to this sandbox's, wherever
     * those are, and what is in them or in the PATHs goes to its own user. NO_ROOT passes over
     * the changes to the root. PATH and EXCLUDE must be as they were for saving, and then nothing
     * else changes, whatever the archive says.
     */
    OPERATION_APPLY_CHANGES = 26,

    /*
     * nothing -> nothing, and nothing -> [WARNING]. From version 2.
     *
     * Stops every process but the guest's own until OPERATION_RESUME, also while no daemon is
     * there. Deadlines that pass meanwhile take effect then. Either may be repeated. WARNING says
     * that processes were killed because they would not stay stopped.
     */
    OPERATION_PAUSE = 27,
    OPERATION_RESUME = 28,

    /*
     * PATH TARGET [USER] -> nothing. From version 2.
     *
     * Renames PATH to TARGET. A failure with EXDEV also has TARGET, made absolute, and ELEVATED if
     * the copy is for root to make.
     */
    OPERATION_MOVE = 30,

    /*
     * PATH [USER] [RECURSIVE] -> nothing, once that folder is gone. From version 2.
     *
     * Sends, as FRAME_RECORDS, an ENTRY for each change: CHANGE, and NAME relative to PATH.
     */
    OPERATION_WATCH = 31,

    /*
     * NAME CODE [USER] [CWD] VARIABLE* OVERRIDE* [AS_JSON] [MAX_OUTPUT]
     *     -> EXECUTION [RESTARTED] [KILLED] [(EXIT_CODE | SIGNAL) [CLOSE]] STDOUT_BYTES
     *        STDERR_BYTES ELAPSED LIMITS. From version 2.
     *
     * Runs Python in that user's context NAME, after its earlier requests. A new one starts in CWD.
     * Output is as for OPERATION_EXEC. FRAME_RECORDS has what the interpreter sent, unchecked:
     *
     *     BEGUN
     *     DISPLAY  any number of them: [MAIN] [DROPPED] ENTRY*, each a MIME type's NAME and CONTENT
     *     ERROR    NAME MESSAGE TRACEBACK
     *     DONE
     *
     * FRAME_CANCEL interrupts the code, and after GUEST_INTERRUPT_SECONDS kills the interpreter;
     * KILLED says that it did either. EXIT_CODE or SIGNAL says that the interpreter has ended, and
     * CLOSE that OPERATION_END_CONTEXT ended it.
     */
    OPERATION_RUN_CODE = 32,

    /* NAME [USER] [KEEP] -> nothing. From version 2. Kills its interpreter; KEEP keeps its name. */
    OPERATION_END_CONTEXT = 33,

    /* nothing -> ENTRY*, oldest first, each NAME [USER] CWD. From version 2. */
    OPERATION_LIST_CONTEXTS = 34,

    /*
     * NAME PATH [USER] [RECURSIVE] -> RUNNING; NAME -> ENTRY* [RUNNING]; and NAME -> nothing. From
     * version 2.
     *
     * The same for a watch that belongs to the guest. A read takes the changes since the last, or
     * as many as fit.
     */
    OPERATION_OPEN_WATCH = 35,
    OPERATION_READ_WATCH = 36,
    OPERATION_CLOSE_WATCH = 37,
};

/* Numbers, unless they say otherwise. A flag is 1, or absent. */
enum field {
    FIELD_MARKER = 1,
    FIELD_VERSION = 2,
    FIELD_OPERATION = 3,
    FIELD_FAILURE = 4, /* enum failure */
    FIELD_MESSAGE = 5, /* string: one sentence for the caller, with the cause and the remedy */
    FIELD_ERRNO = 6,
    FIELD_PATH = 7,          /* string; absolute in a result */
    FIELD_USER = 8,          /* string: name, uid, or either with `:group` */
    FIELD_WORKDIR = 9,       /* string; absolute in a result */
    FIELD_HOME = 10,         /* string: in a request, it overrides the image's /etc/passwd */
    FIELD_CAPABILITIES = 11, /* bit n is capability n: all that a command may ever hold */
    FIELD_WARNING = 12,      /* string: one sentence */
    FIELD_VARIABLE = 13,     /* string: NAME=value; a later one wins */
    FIELD_CPU = 14,          /* microseconds */
    FIELD_MEMORY = 15,       /* bytes; for a command, its largest resident set */
    FIELD_PIDS = 16,
    FIELD_COMMAND = 17,      /* string */
    FIELD_ARGUMENT = 18,     /* string */
    FIELD_CWD = 19,          /* string */
    FIELD_INPUT = 20,        /* flag: FRAME_DATA and FRAME_END follow; else the input is empty */
    FIELD_MERGE_STDERR = 21, /* flag */
    FIELD_LOGIN = 22,        /* flag */
    FIELD_MAX_OUTPUT = 23,
    FIELD_EXIT_CODE = 24,
    FIELD_SIGNAL = 25,
    FIELD_KILLED = 26, /* flag */
    FIELD_STDOUT_BYTES = 27,
    FIELD_STDERR_BYTES = 28,
    FIELD_ELAPSED = 29, /* microseconds */
    FIELD_LIMITS = 30,  /* enum limit, or-ed */
    FIELD_OFFSET = 31,
    FIELD_LENGTH = 32,
    FIELD_SIZE = 33,
    FIELD_MODE = 34,
    FIELD_APPEND = 35,  /* flag */
    FIELD_DISK = 36,    /* bytes */
    FIELD_SINCE = 37,   /* seconds since the epoch: when the container was made */
    FIELD_WATCHED = 38, /* flag */
    FIELD_PROCESS = 39, /* string: the name of a background process */
    FIELD_SESSION = 40, /* string */
    FIELD_ROWS = 41,    /* with COLUMNS, in a request for a command: it gets a terminal */
    FIELD_COLUMNS = 42,
    FIELD_TIMEOUT = 43, /* microseconds */
    FIELD_GRACE = 44,   /* microseconds */
    FIELD_CLOSE = 45,   /* flag */
    FIELD_WAIT = 46,    /* flag */
    FIELD_LIVE = 47,    /* flag */
    FIELD_TEXT = 48,    /* flag */
    FIELD_DROPPED = 49,
    FIELD_RUNNING = 50,   /* flag */
    FIELD_ENTRY = 51,     /* bytes: a message */
    FIELD_NAME = 52,      /* string */
    FIELD_TARGET = 53,    /* string */
    FIELD_MODIFIED = 54,  /* microseconds since the epoch, signed */
    FIELD_RECURSIVE = 55, /* flag */
    FIELD_MORE = 56,      /* flag */
    FIELD_PORT = 57,
    FIELD_NEW = 58, /* flag: the container has never served, so its root needs no measuring */

    /* From version 2. */
    FIELD_CPUS = 59,      /* the limit, rounded up, which commands are told in default variables */
    FIELD_DEFAULT = 60,   /* string: NAME=word, for commands that have no such VARIABLE */
    FIELD_FORWARDED = 61, /* string: names a VARIABLE that leaves a session once it is not sent */
    FIELD_KEEP = 62,      /* flag */
    FIELD_UNTIL_OUTPUT = 63, /* flag */
    FIELD_PEAK_MEMORY = 64,  /* bytes */
    FIELD_GVISOR = 65,       /* enum gvisor_trait, or-ed */
    FIELD_ENTRIES = 66,
    FIELD_EXCLUDE = 67,  /* string: see exclude.h */
    FIELD_ORIGIN = 68,   /* nanoseconds since the epoch, on the sandbox's clock: its first start */
    FIELD_SESSIONS = 69, /* flag */
    FIELD_WHOLE_SCRATCH = 70, /* flag */
    FIELD_NO_ROOT = 71,       /* flag */
    FIELD_NO_MOUNTS = 72,     /* flag */
    FIELD_ADOPT = 73,         /* flag */

    /* Only in the notes of an archive of changes: see daemon/guest/worker/changes/notes.h. */
    FIELD_TREE = 74,
    FIELD_NAMES = 75,          /* bytes: strings, one after another */
    FIELD_RUNS = 76,           /* bytes: pairs of numbers */
    FIELD_SAVED_SESSIONS = 77, /* bytes: a message */
    FIELD_IDENTITY = 78,       /* bytes */
    FIELD_STATE = 79,          /* bytes */
    FIELD_OWN = 80,            /* flag */

    FIELD_BRIEF = 81, /* flag */
    FIELD_NOTE = 82,  /* bytes: the daemon's own, which the guest only keeps */

    FIELD_UNTIL_CLOSED = 100, /* flag */
    FIELD_CHANGE = 101,       /* enum change */

    /* daemon/guest/code/interpreter.py has these numbers too. */
    FIELD_CODE = 102,      /* string */
    FIELD_OVERRIDE = 103,  /* string: NAME=value, for this request alone */
    FIELD_EXECUTION = 104, /* counts the interpreter's requests that had any CODE */
    FIELD_BEGUN = 105,     /* empty */
    FIELD_DONE = 106,      /* empty */
    FIELD_DISPLAY = 107,   /* bytes: a message */
    FIELD_ERROR = 108,     /* bytes: a message */
    FIELD_MAIN = 109,      /* empty */
    FIELD_CONTENT = 110,   /* bytes for a picture or a PDF, and else a string */
    FIELD_TRACEBACK = 111, /* string */
    FIELD_RESTARTED = 112, /* flag */
    FIELD_AS_JSON = 113,   /* flag */
    FIELD_PID = 120,
    FIELD_TAG = 121,      /* string: the caller's own, which the guest only keeps */
    FIELD_LOSSLESS = 122, /* flag */
    FIELD_UNREAD = 123,   /* flag */
    FIELD_DETAILS = 124,  /* flag */
    FIELD_DEPTH = 125,
    FIELD_OWNER = 126,     /* string: a name, or else a number */
    FIELD_GROUP = 127,     /* likewise */
    FIELD_RESOLVED = 128,  /* bytes: a message with the PATH and MODE of what a link leads to */
    FIELD_ATTRIBUTE = 129, /* string: NAME=value, for the extended attribute user.NAME */
    FIELD_ELEVATED = 135,  /* flag: a file operation also has root's rights over files, if any */
};

/* Each comes with MESSAGE. */
enum failure {
    FAILURE_INTERNAL = 1,
    FAILURE_FILE = 2,        /* with ERRNO and PATH */
    FAILURE_UNSUPPORTED = 3, /* no shell, an unknown USER, an unknown operation */
    FAILURE_CAPACITY = 4,    /* no process or descriptor could be had; nothing was done */
    FAILURE_TOO_LARGE = 5,   /* with SIZE, the limit */
    FAILURE_CANCELLED = 6,   /* FRAME_CANCEL came before the work took effect */
    FAILURE_NOT_FOUND = 7,   /* no such process, or it has no such input or terminal any longer */
    FAILURE_INVALID = 8,     /* the content, or else the CWD that it has, is not what is taken */
    FAILURE_READ_ONLY = 9,   /* with PATH: see OPERATION_APPLY_CHANGES */
};

enum change {
    CHANGE_READY = 1,
    CHANGE_CREATE = 2,
    CHANGE_WRITE = 3,
    CHANGE_REMOVE = 4,
    CHANGE_RENAME = 5,
    CHANGE_CHMOD = 6,
    CHANGE_OVERFLOW = 7,
};

enum gvisor_trait {
    GVISOR_KERNEL = 1 << 0,
    GVISOR_ROOT_OVERLAY = 1 << 1,  /* the engine never sees what is written to the root */
    GVISOR_MOUNT_OVERLAY = 1 << 2, /* nor to volumes and the caller's mounts */
    GVISOR_MEMORY_TMP = 1 << 3,    /* /tmp is a tmpfs, whether or not that was asked for */
};

enum limit {
    LIMIT_MEMORY = 1 << 0,
    LIMIT_PIDS = 1 << 1,
    LIMIT_DISK = 1 << 2,
};
