#include "daemon/methods/service/metrics.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/sandbox/description.h"

static void print_heading(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_value(FILE *out, const char *name, const char *type, const char *help,
                        double value)
{
    print_heading(out, name, type, help);
    fprintf(out, "%s %.15g\n", name, value);
}

struct state_count {
    const char *state;
    size_t count;
};

static void count_if_in_state(void *context, struct sandbox *sandbox)
{
    struct state_count *counted = context;

    counted->count += strcmp(description_state(sandbox), counted->state) == 0;
}

static void print_pool(FILE *out, const struct service *service)
{
    struct state_count counts[] = {{"starting"}, {"ready"}, {"paused"}, {"stopped"}, {"lost"}};

    print_heading(out, "sandboxd_sandboxes", "gauge", "Sandboxes, by state.");
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        pool_each(service->pool, count_if_in_state, &counts[i]);
        fprintf(out, "sandboxd_sandboxes{state=\"%s\"} %zu\n", counts[i].state, counts[i].count);
    }
    print_value(out, "sandboxd_max_sandboxes", "gauge", "The bound on sandboxes.",
                (double)service->config->max_sandboxes);
    print_value(out, "sandboxd_warm_containers", "gauge", "Containers that wait for a task.",
                (double)warm_pool_ready_count(pool_warm(service->pool)));
}

static void print_server(FILE *out, const struct server *server)
{
    struct server_load load = server_load(server);

    print_value(out, "sandboxd_connections", "gauge", "Open connections.",
                (double)load.connections);
    print_value(out, "sandboxd_calls_in_flight", "gauge", "Calls that have not ended.",
                (double)load.calls);
    print_value(out, "sandboxd_buffered_bytes", "gauge", "Bytes held for clients.",
                (double)load.bytes);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void print_process(FILE *out)
{
    FILE *sizes = fopen("/proc/self/statm", "re");
    AUTO_FREE char *line = NULL;
    struct rusage usage;
    size_t size = 0;

    if (getrusage(RUSAGE_SELF, &usage) == 0)
        print_value(out, "process_cpu_seconds_total", "counter", "User and system time.",
                    seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    if (!sizes)
        return;
    /* The resident pages are the second number. */
    if (getline(&line, &size, sizes) > 0 && strchr(line, ' '))
        print_value(out, "process_resident_memory_bytes", "gauge", "Resident memory.",
                    strtod(strchr(line, ' '), NULL) * (double)sysconf(_SC_PAGESIZE));
    fclose(sizes);
}

char *metrics_text(const struct service *service, bool engine_available)
{
    char *text = NULL;
    size_t size;
    FILE *out = xcheck(open_memstream(&text, &size));

    print_heading(out, "sandboxd_build_info", "gauge", "The daemon's version.");
    fputs("sandboxd_build_info{version=\"" SANDBOXD_VERSION "\"} 1\n", out);
    print_value(out, "sandboxd_engine_available", "gauge", "1 while the engine answers.",
                engine_available);
    print_pool(out, service);
    print_server(out, service->server);
    call_stats_print(service->stats, out);
    print_process(out);
    return xcheck(fclose(out) == 0 ? text : NULL);
}
