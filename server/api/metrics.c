#include "server/api/metrics.h"

#include "paddock/base/loop.h"
#include "server/call/call_query.h"
#include "server/call/counters.h"
#include "server/call/key_cache.h"

#define PATIENCE_SECONDS 5 /* half of the time that Prometheus gives a scrape by default */

struct scrape {
    struct timer *patience;
};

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
            evbuffer_add_printf(out, "paddock_requests_total{operation=\"%s\",status=\"%zuxx\"} %lu\n",
                                route->operation, class, counters_of(route)->by_class[class]);

    describe(out, "request_duration_seconds", "histogram",
             "From a request's headers to the end of its answer.");
    for (const struct route *route = route_table(); route->path; route++) {
        const struct counters *counters = counters_of(route);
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

static void print_gauge(struct evbuffer *out, const char *name, const char *help, long long value)
{
    describe(out, name, "gauge", help);
    evbuffer_add_printf(out, "paddock_%s %lld\n", name, value);
}

static int print_database_gauges(struct evbuffer *out, const json_t *gauges, struct error *err)
{
    for (size_t i = 0; i < json_array_size(gauges); i++) {
        const char *name, *help;
        json_int_t value;
        if (json_parse(json_array_get(gauges, i), "a gauge", err, "{s:s,s:s,s:I}", "name", &name, "help",
                       &help, "value", &value))
            return -1;
        print_gauge(out, name, help, value);
    }
    return 0;
}

/* `gauges` is NULL if the database did not answer. */
static void print_page(struct call *call, const json_t *gauges)
{
    struct evbuffer *out = call_stream(call, 200, "text/plain; version=0.0.4", HTTP_UNKNOWN_SIZE);
    struct error err;
    if (!out)
        return;
    print_requests(out);
    print_gauge(out, "open_requests", "Requests under way on this server, with long polls and streams.",
                (long long)call_count());
    print_gauge(out, "budget_bytes", "Memory that this server has set aside for large bodies and answers.",
                (long long)budget_held());
    print_gauge(out, "budget_waiting", "Requests that wait for room in their tenant's budget of memory.",
                (long long)budget_waiting());
    print_gauge(out, "database_up", "Whether the database answered this scrape.", gauges != NULL);
    if (print_database_gauges(out, gauges, &err))
        call_fail(call, &err);
    else
        call_end(call);
}

static void answer_without_database(void *call)
{
    if (key_cache_knows_operator(call))
        print_page(call, NULL);
    else
        call_refuse(call, "database_unavailable", "The server cannot reach its database. Try again shortly.");
}

static void on_gauges(void *call, const struct result *result)
{
    timer_stop(CALL_CONTEXT(call, struct scrape)->patience);
    if (result) {
        key_cache_confirm_operator(call);
        print_page(call, result->body);
    } else {
        answer_without_database(call);
    }
}

static void clear(struct call *call)
{
    timer_free(CALL_CONTEXT(call, struct scrape)->patience);
}

void metrics_serve(struct call *call)
{
    struct scrape *scrape = CALL_CONTEXT_NEW(call, struct scrape, clear);
    scrape->patience = timer_new(answer_without_database, call);
    timer_set(scrape->patience, PATIENCE_SECONDS);
    call_query_with(call, call->body, NULL, on_gauges, call);
}
