/* A sandbox's metrics. Nobody keeps their history, so there is one sample, which is taken now. */
#include <math.h>
#include <microhttpd.h>
#include <stdlib.h>

#include "daemon/gateway/e2b/control/routes.h"
#include "daemon/gateway/e2b/control/sandbox_info.h"
#include "protocol/units.h"

/* The daemon counts CPU time from the start, so a rate takes two readings. */
#define READING_SECONDS 0.1

static double usage_of(const json_t *sandbox, const char *name)
{
    return json_number_value(json_object_get(json_object_get(sandbox, "usage"), name));
}

static double note(const struct request *request, const char *name)
{
    return json_number_value(json_object_get(request->notes, name));
}

static double bound(const struct request *request, const char *name, double fallback)
{
    const char *text = exchange_parameter(request->exchange, name);

    return text ? strtod(text, NULL) : fallback;
}

static json_t *sample(const struct request *request, const json_t *sandbox)
{
    double cpus = json_number_value(sandbox_info_setting(sandbox, "cpus"));
    double busy = (usage_of(sandbox, "cpu") - note(request, "cpu")) /
                  (timer_now() - note(request, "read_at")) / (cpus > 0 ? cpus : 1);
    double time = note(request, "time");

    return json_pack(
        "{so sI sI sf sI sO si sI sO}", "timestamp", units_time_to_json(time), "timestampUnix",
        (json_int_t)time, "cpuCount", (json_int_t)ceil(cpus), "cpuUsedPct",
        round(fmin(fmax(busy, 0), 1) * 1e4) / 1e2, "memUsed",
        json_integer_value(json_object_get(json_object_get(sandbox, "usage"), "memory")),
        "memTotal", sandbox_info_setting(sandbox, "memory"), "memCache", 0, "diskUsed",
        json_integer_value(json_object_get(json_object_get(sandbox, "usage"), "disk")), "diskTotal",
        sandbox_info_setting(sandbox, "disk"));
}

static void on_second(struct request *request, json_t *sandbox)
{
    double time = floor(note(request, "time"));
    json_t *samples = xcheck(json_array());

    if (json_is_object(json_object_get(sandbox, "usage")) && time >= bound(request, "start", 0) &&
        time <= bound(request, "end", INFINITY))
        json_array_append_new(samples, sample(request, sandbox));
    exchange_respond_json(request->exchange, MHD_HTTP_OK, samples);
}

static void read_again(struct request *request)
{
    sandbox_info_fetch(request, on_second);
}

static void on_first(struct request *request, json_t *sandbox)
{
    json_object_update_new(request->notes, json_pack("{sf sf}", "cpu", usage_of(sandbox, "cpu"),
                                                     "read_at", timer_now()));
    request_wait(request, READING_SECONDS, read_again);
}

void control_metrics(struct request *request)
{
    json_object_set_new(request->notes, "time", json_real(timer_wall_clock()));
    sandbox_info_fetch(request, on_first);
}
