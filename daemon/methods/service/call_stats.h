/* How many calls each method has had, how they ended, and how long they took. */
#pragma once

#include <stdio.h>

struct tally;

struct tally *tally_new(void);
void tally_free(struct tally *tally); /* accepts NULL */

/* Both names must outlive the tally, and come from a fixed set. */
void tally_add(struct tally *tally, const char *method, const char *outcome, double seconds);

/* In Prometheus's text format. */
void tally_print(const struct tally *tally, FILE *out);
