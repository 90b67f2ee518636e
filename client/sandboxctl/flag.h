/* A flag, and how its text becomes the value of a parameter. The daemon checks the value. */
#pragma once

#include <jansson.h>

enum flag_type {
    FLAG_ON,      /* true; `--no-NAME` and `--NAME=false` give false */
    FLAG_TEXT,    /* a string */
    FLAG_NUMBER,  /* a number where the text is one, else a string such as `512m` */
    FLAG_FILE,    /* a path that is not sent, and so need not be UTF-8 */
    FLAG_FOLDER,  /* a path on the host, made absolute */
    FLAG_LIST,    /* adds a string; an empty value adds none, and so names an empty list */
    FLAG_WORDS,   /* the same, split at commas */
    FLAG_MOUNTS,  /* as FLAG_LIST, with a relative source made absolute */
    FLAG_LABELS,  /* adds KEY=VALUE to an object */
    FLAG_ENVIRON, /* the same, but NAME alone takes its value from the environment */
};

/* A table of flags ends with a row of zeros. */
struct flag {
    const char *name;
    char letter; /* or 0 */
    enum flag_type type;
    const char *placeholder; /* NULL for FLAG_ON */
    const char *help;
    const char *alias; /* another name, or NULL */
    const char *param; /* NULL is `name` with underscores */
};

/* Records one use of `flag` in `values`, under its parameter's name. Returns an exit status. */
int flag_store(const struct flag *flag, const char *text, json_t *values);

/* Copies from `values` to `params` those that belong to the table `flags`. */
void flag_copy_values(const struct flag *flags, const json_t *values, json_t *params);
