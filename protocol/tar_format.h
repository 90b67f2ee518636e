/* The tar format: ustar, with GNU's long names and base-256 numbers, and pax headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define TAR_BLOCK_SIZE ((size_t)512)
#define TAR_NANOSECONDS 1000000000L

/* Each is its letter in a header. */
enum tar_type {
    TAR_FILE = '0',
    TAR_HARD_LINK = '1',
    TAR_SYMLINK = '2',
    TAR_CHARACTER_DEVICE = '3',
    TAR_BLOCK_DEVICE = '4',
    TAR_FOLDER = '5',
    TAR_FIFO = '6',
    TAR_NOTE = 'Q', /* our own, with content but no file: only a guest's changes have these */

    /* These describe what follows, and are never an entry's. */
    TAR_LONG_NAME = 'L',
    TAR_LONG_TARGET = 'K',
    TAR_PAX = 'x',
    TAR_PAX_GLOBAL = 'g',
};

struct tar_entry {
    enum tar_type type;
    const char *name;   /* any bytes, as the archive has them */
    const char *target; /* of a link */
    mode_t mode;        /* without the type */
    uint64_t size;      /* of a file's content */
    bool has_time;      /* a pax header can take it away */
    struct timespec modified;
    uid_t uid; /* these two are the header's, whatever a pax header says */
    gid_t gid;
};

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8], type;
    char target[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
    char prefix[155], unused[12];
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK_SIZE, "a header is one block");

static inline size_t tar_padding(uint64_t size)
{
    return (TAR_BLOCK_SIZE - size % TAR_BLOCK_SIZE) % TAR_BLOCK_SIZE;
}

/* For a time before 1970, gVisor gives negative nanoseconds, in 32 bits. */
static inline struct timespec tar_mend_time(struct timespec time)
{
    long fraction = (int32_t)time.tv_nsec;

    return fraction < 0 ? (struct timespec){time.tv_sec - 1, fraction + TAR_NANOSECONDS} : time;
}

/* The field for the sum itself counts as spaces. */
static inline unsigned tar_checksum(const struct tar_header *header)
{
    unsigned sum = 0;

    for (size_t i = 0; i < TAR_BLOCK_SIZE; i++)
        sum += ((const uint8_t *)header)[i];
    for (size_t i = 0; i < sizeof(header->checksum); i++)
        sum = sum - (uint8_t)header->checksum[i] + ' ';
    return sum;
}
