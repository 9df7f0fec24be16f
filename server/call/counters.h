/* How many requests each route has had on this server, and how long they took. */
#pragma once

#include "server/call/route.h"

#define COUNTERS_BUCKETS 10

/* The longest duration that each bucket counts, in seconds. */
extern const double counters_bounds[COUNTERS_BUCKETS];

struct counters {
    unsigned long by_class[6]; /* the status's first digit; 0 if the client left first */
    unsigned long within[COUNTERS_BUCKETS], count;
    double seconds;
};

void counters_open(void);
void counters_close(void);
void counters_add(const struct route *route, int status, double seconds);
const struct counters *counters_of(const struct route *route);
