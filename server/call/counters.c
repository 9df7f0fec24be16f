#include "server/call/counters.h"

#include "paddock/base/memory.h"

#include <stdlib.h>

const double counters_bounds[COUNTERS_BUCKETS] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60};

static struct counters *by_route;

void counters_open(void)
{
    size_t count = 0;
    while (route_table()[count].path)
        count++;
    by_route = xcalloc(count * sizeof *by_route);
}

void counters_close(void)
{
    free(TAKE(by_route));
}

void counters_add(const struct route *route, int status, double seconds)
{
    struct counters *counters = &by_route[route_index(route)];
    counters->by_class[status / 100]++;
    counters->count++;
    counters->seconds += seconds;
    for (size_t i = 0; i < COUNTERS_BUCKETS; i++)
        counters->within[i] += seconds <= counters_bounds[i];
}

const struct counters *counters_of(const struct route *route)
{
    return &by_route[route_index(route)];
}
