#include "server/api/metrics.h"

#include "server/call/call_query.h"
#include "server/call/counters.h"

static void describe(struct evbuffer *out, const char *name, const char *type, const char *help)
{
    evbuffer_add_printf(out, "# HELP paddock_%s %s\n# TYPE paddock_%s %s\n", name, help, name, type);
}

static void print_requests(struct evbuffer *out)
{
    describe(out, "requests_total", "counter",
             "Requests that this server answered, by class of status; 0xx if the client left first.");
    for (const struct route *route = route_table(); route->path; route++)
        for (size_t class = 0; class < COUNT(counters_of(route)->by_class); class ++)
            if (counters_of(route)->by_class[class])
                evbuffer_add_printf(out, "paddock_requests_total{operation=\"%s\",status=\"%zuxx\"} %lu\n",
                                    route->operation, class, counters_of(route)->by_class[class]);

    describe(out, "request_duration_seconds", "histogram",
             "From a request's headers to the end of its answer.");
    for (const struct route *route = route_table(); route->path; route++) {
        const struct counters *counters = counters_of(route);
        if (!counters->count)
            continue;
        for (size_t i = 0; i < COUNTERS_BUCKETS; i++)
            evbuffer_add_printf(out,
                                "paddock_request_duration_seconds_bucket{operation=\"%s\",le=\"%g\"} %lu\n",
                                route->operation, counters_bounds[i], counters->within[i]);
        evbuffer_add_printf(out,
                            "paddock_request_duration_seconds_bucket{operation=\"%s\",le=\"+Inf\"} %lu\n",
                            route->operation, counters->count);
        evbuffer_add_printf(out, "paddock_request_duration_seconds_sum{operation=\"%s\"} %f\n",
                            route->operation, counters->seconds);
        evbuffer_add_printf(out, "paddock_request_duration_seconds_count{operation=\"%s\"} %lu\n",
                            route->operation, counters->count);
    }
}

static int print_gauge(struct evbuffer *out, const json_t *gauge, struct error *err)
{
    const char *name, *help;
    json_int_t value;
    if (json_parse(gauge, "a gauge", err, "{s:s,s:s,s:I}", "name", &name, "help", &help, "value", &value))
        return -1;
    describe(out, name, "gauge", help);
    evbuffer_add_printf(out, "paddock_%s %lld\n", name, value);
    return 0;
}

static void on_gauges(struct call *call, const struct result *result)
{
    struct evbuffer *out = call_stream(call, 200, "text/plain; version=0.0.4", HTTP_UNKNOWN_SIZE);
    size_t i;
    json_t *gauge;
    struct error err;
    if (!out)
        return;
    print_requests(out);
    describe(out, "open_requests", "gauge",
             "Requests under way on this server, with long polls and streams.");
    evbuffer_add_printf(out, "paddock_open_requests %zu\n", call_count());
    json_array_foreach (result->body, i, gauge) {
        if (print_gauge(out, gauge, &err)) {
            call_fail(call, &err);
            return;
        }
    }
    call_end(call);
}

void metrics_serve(struct call *call)
{
    call_query(call, on_gauges);
}
