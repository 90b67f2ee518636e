#include "daemon/methods/service/call_stats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

static const double bucket_bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.1,
                                       0.5,   2.5,    10,    60,   600};

struct outcome {
    const char *name;
    uint64_t count;
};

struct row {
    const char *method;
    struct outcome *outcomes;
    size_t outcome_count;
    uint64_t buckets[COUNT_OF(bucket_bounds)];
    uint64_t count;
    double seconds;
};

struct tally {
    struct row *rows;
    size_t row_count;
};

struct tally *tally_new(void)
{
    return xcalloc(1, sizeof(struct tally));
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    for (size_t i = 0; i < tally->row_count; i++)
        free(tally->rows[i].outcomes);
    free(tally->rows);
    free(tally);
}

static struct row *get_row(struct tally *tally, const char *method)
{
    for (size_t i = 0; i < tally->row_count; i++)
        if (strcmp(tally->rows[i].method, method) == 0)
            return &tally->rows[i];
    tally->rows = xreallocarray(tally->rows, tally->row_count + 1, sizeof(*tally->rows));
    tally->rows[tally->row_count] = (struct row){method};
    return &tally->rows[tally->row_count++];
}

static struct outcome *get_outcome(struct row *row, const char *name)
{
    for (size_t i = 0; i < row->outcome_count; i++)
        if (strcmp(row->outcomes[i].name, name) == 0)
            return &row->outcomes[i];
    row->outcomes = xreallocarray(row->outcomes, row->outcome_count + 1, sizeof(*row->outcomes));
    row->outcomes[row->outcome_count] = (struct outcome){name};
    return &row->outcomes[row->outcome_count++];
}

void tally_add(struct tally *tally, const char *method, const char *outcome, double seconds)
{
    struct row *row = get_row(tally, method);

    get_outcome(row, outcome)->count++;
    row->count++;
    row->seconds += seconds;
    for (size_t i = 0; i < COUNT_OF(bucket_bounds); i++)
        row->buckets[i] += seconds <= bucket_bounds[i];
}

#define CALLS "sandboxd_calls_total"
#define DURATION "sandboxd_call_duration_seconds"

static void print_outcomes(const struct row *row, FILE *out)
{
    for (size_t i = 0; i < row->outcome_count; i++)
        fprintf(out, CALLS "{method=\"%s\",outcome=\"%s\"} %" PRIu64 "\n", row->method,
                row->outcomes[i].name, row->outcomes[i].count);
}

static void print_durations(const struct row *row, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(bucket_bounds); i++)
        fprintf(out, DURATION "_bucket{method=\"%s\",le=\"%g\"} %" PRIu64 "\n", row->method,
                bucket_bounds[i], row->buckets[i]);
    fprintf(out, DURATION "_bucket{method=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", row->method,
            row->count);
    fprintf(out, DURATION "_sum{method=\"%s\"} %.6f\n", row->method, row->seconds);
    fprintf(out, DURATION "_count{method=\"%s\"} %" PRIu64 "\n", row->method, row->count);
}

void tally_print(const struct tally *tally, FILE *out)
{
    fputs("# HELP " CALLS
          " Calls that have ended: ok, abandoned by the client, or an error's kind.\n"
          "# TYPE " CALLS " counter\n",
          out);
    for (size_t i = 0; i < tally->row_count; i++)
        print_outcomes(&tally->rows[i], out);
    fputs("# HELP " DURATION " Time from a call's arrival to its end.\n"
          "# TYPE " DURATION " histogram\n",
          out);
    for (size_t i = 0; i < tally->row_count; i++)
        print_durations(&tally->rows[i], out);
}
