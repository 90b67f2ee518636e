/*
 * Unpacks a sandbox's folder from one archive, which may be hostile. Unlike the guest's unpacker,
 * it follows no link at all: one that is already there may be from an earlier `get`.
 */
#pragma once

#include "client/sandboxctl/copy/target.h"

enum archive_outcome {
    ARCHIVE_BROUGHT_ALL,
    ARCHIVE_LEFT_SOME, /* those in `missing`, and what cannot be copied, which a listing names */
    ARCHIVE_FAILED,    /* reported only if the transfer has stopped */
};

/* Adds the further names of hard links to the object `missing`: each is to be a file of its own. */
enum archive_outcome download_archive(struct target *target, const char *remote, json_t *missing);
