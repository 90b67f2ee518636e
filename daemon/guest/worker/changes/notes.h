/*
 * An archive of changes is a tar with notes: entries of the type TAR_NOTE, each of which holds a
 * message. Snapshots store these archives, so never change a number or a meaning here.
 *
 *     VERSION WORKDIR HOME    the first entry. The folders are the source's, through no link
 *     TREE PATH [OFFSET]      starts a tree, with its top at PATH. OFFSET counts a request's PATHs
 *     NAMES                   the next entry, a folder, holds nothing but these
 *     RUNS LENGTH             the next entry, a file of that length, has only these parts, each an
 *                             offset and a size. The rest is holes
 *     SAVED_SESSIONS          see operation/session.c
 *
 * An entry's name is its tree's number, from 0, and then its path below that tree's top. A folder
 * comes before what is in it, and all of that comes together. A tree with no entry was deleted.
 */
#pragma once

#include <stdint.h>

#include "protocol/message.h"

#define NOTES_VERSION 1
#define NOTES_MAX_SIZE ((size_t)64 << 20)
#define NOTES_MAX_TREES 4096

enum tree_kind {
    TREE_ROOT = 1, /* it alone has only what has changed */
    TREE_MOUNT = 2,
    TREE_WORKDIR = 3,
    TREE_HOME = 4,
    TREE_TMP = 5,
    TREE_ASKED = 6, /* one of the request's PATHs */
};

/* Little-endian. */
struct data_run {
    uint64_t offset;
    uint64_t size;
};
