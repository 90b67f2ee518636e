/*
 * Names and labels what this daemon creates in the engine, and recognises it later. Both name and
 * labels must match, since an image or container made from a sandbox inherits its labels.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define OWNERSHIP_INSTANCE_LABEL "sandboxd.instance"
#define OWNERSHIP_OWNER_LABEL "sandboxd.owner"
/* On a commit: the id of the image that it rests on, which Podman does not report. */
#define OWNERSHIP_PARENT_LABEL "sandboxd.parent"

struct ownership {
    char *instance;
    char *owner;
};

/* A name is `sandboxd-OWNER-`, a word for all kinds but the first, and hexadecimal digits. */
enum owned_kind {
    OWNED_SANDBOX,
    OWNED_UPLOAD,  /* a container through which the guest is put into its volume */
    OWNED_HELPER,  /* the empty image of such a container */
    OWNED_VOLUME,  /* one that holds a guest */
    OWNED_WORKDIR, /* these two are volumes of persistent files */
    OWNED_HOME,
    OWNED_TEMPORARY, /* a volume that ends with the last container that mounts it */
    OWNED_NETWORK,
    OWNED_GROUP, /* these two are networks: see network/private_networks.h */
    OWNED_UPLINK,
    OWNED_SCRATCH, /* a volume that ends with its container; the engine names it, with digits alone
                    */
};

/* The caller frees, or drops the reference to, what each of these returns. */

char *ownership_name(const struct ownership *ownership, enum owned_kind kind, const char *digits);
char *ownership_random_name(const struct ownership *ownership, enum owned_kind kind);
json_t *ownership_labels(const struct ownership *ownership);

/* One label as a Dockerfile's instruction: Podman would take a second for part of the value. */
char *ownership_label_instruction(const char *label, const char *value, bool escapes);

/* The value of `filters` that lists what has the labels. */
char *ownership_filter(const struct ownership *ownership);

/* The names of what is owned in the engine's list of that kind; NULL if it is no such list. */
json_t *ownership_select(const struct ownership *ownership, enum owned_kind kind,
                         const json_t *listing);

bool ownership_has_name(const struct ownership *ownership, enum owned_kind kind, const char *name);
bool ownership_covers(const struct ownership *ownership, enum owned_kind kind, const char *name,
                      const json_t *labels);
