/* Walks one tree of the sandbox's files, and packs all of it or what has changed. */
#pragma once

#include "daemon/guest/worker/changes/notes.h"
#include "daemon/guest/worker/changes/origin.h"
#include "daemon/guest/worker/changes/packer.h"
#include "daemon/guest/worker/changes/scope.h"

struct tree {
    enum tree_kind kind;
    const char *top;
    size_t asked_index;
};

struct saving {
    struct scope scope;
    struct origin origin;
    struct packer packer;
    struct tree *trees; /* a walk leaves out those that lie within its own */
    size_t tree_count;
    struct buffer path; /* where the walk is, or has failed */
};

/* Fails with errno. */
bool save_tree(struct saving *saving, size_t number);
