#include "server/api/metrics.h"

#include "paddock/base/log.h"
#include "paddock/base/loop.h"

static const double bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60};

struct tally {
    unsigned long by_class[6]; /* the status's first digit; 0 if the client left first */
    unsigned long within[COUNT(bounds)], count;
    double seconds;
};

static struct tally *tallies; /* one for each route */
static bool logs_all;

void metrics_open(bool log_requests)
{
    size_t count = 0;
    while (routes[count].path)
        count++;
    tallies = xcalloc(count * sizeof *tallies);
    logs_all = log_requests;
}

void metrics_close(void)
{
    free(TAKE(tallies));
}

void metrics_count_request(const struct call *call)
{
    if (!call->route)
        return;
    double seconds = loop_now() - call->started;
    struct tally *tally = &tallies[call->route - routes];
    tally->by_class[call->status / 100]++;
    tally->count++;
    tally->seconds += seconds;
    for (size_t i = 0; i < COUNT(bounds); i++)
        tally->within[i] += seconds <= bounds[i];
    if (logs_all || call->status >= 500)
        log_fields("info",
                   json_pack("{s:s,s:s,s:s,s:i,s:I}", "request_id", call->request_id, "operation",
                             call->route->operation, "tenant_id", call->tenant_id, "status", call->status,
                             "microseconds", (json_int_t)(seconds * 1e6)),
                   "request");
}

static void describe(struct evbuffer *out, const char *name, const char *type, const char *help)
{
    evbuffer_add_printf(out, "# HELP paddock_%s %s\n# TYPE paddock_%s %s\n", name, help, name, type);
}

static void print_requests(struct evbuffer *out)
{
    describe(out, "requests_total", "counter",
             "Requests that this server answered, by class of status; 0xx if the client left first.");
    for (const struct route *route = routes; route->path; route++)
        for (size_t class = 0; class < COUNT(tallies->by_class); class ++)
            if (tallies[route - routes].by_class[class])
                evbuffer_add_printf(out, "paddock_requests_total{operation=\"%s\",status=\"%zuxx\"} %lu\n",
                                    route->operation, class, tallies[route - routes].by_class[class]);

    describe(out, "request_duration_seconds", "histogram",
             "From a request's headers to the end of its answer.");
    for (const struct route *route = routes; route->path; route++) {
        const struct tally *tally = &tallies[route - routes];
        if (!tally->count)
            continue;
        for (size_t i = 0; i < COUNT(bounds); i++)
            evbuffer_add_printf(out,
                                "paddock_request_duration_seconds_bucket{operation=\"%s\",le=\"%g\"} %lu\n",
                                route->operation, bounds[i], tally->within[i]);
        evbuffer_add_printf(out,
                            "paddock_request_duration_seconds_bucket{operation=\"%s\",le=\"+Inf\"} %lu\n",
                            route->operation, tally->count);
        evbuffer_add_printf(out, "paddock_request_duration_seconds_sum{operation=\"%s\"} %f\n",
                            route->operation, tally->seconds);
        evbuffer_add_printf(out, "paddock_request_duration_seconds_count{operation=\"%s\"} %lu\n",
                            route->operation, tally->count);
    }
}

static void on_gauges(struct call *call, const struct result *result)
{
    struct evbuffer *out = call_stream(call, 200, "text/plain; version=0.0.4", HTTP_UNKNOWN_SIZE);
    size_t i;
    json_t *gauge;
    if (!out)
        return;
    print_requests(out);
    describe(out, "open_requests", "gauge",
             "Requests under way on this server, with long polls and streams.");
    evbuffer_add_printf(out, "paddock_open_requests %zu\n", call_count());
    json_array_foreach (result->body, i, gauge) {
        describe(out, json_str(gauge, "name"), "gauge", json_str(gauge, "help"));
        evbuffer_add_printf(out, "paddock_%s %lld\n", json_str(gauge, "name"), json_int(gauge, "value"));
    }
    call_end(call);
}

void metrics_serve(struct call *call)
{
    call_query(call, on_gauges);
}
