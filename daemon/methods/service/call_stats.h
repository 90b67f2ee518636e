/* How many calls each method has had, how they ended, and how long they took. */
#pragma once

#include <stdio.h>

struct call_stats;

struct call_stats *call_stats_new(void);
void call_stats_free(struct call_stats *stats); /* accepts NULL */

/* Both names must outlive `stats`, and come from a fixed set. */
void call_stats_add(struct call_stats *stats, const char *method, const char *outcome,
                    double seconds);

/* In Prometheus's text format. */
void call_stats_print(const struct call_stats *stats, FILE *out);
