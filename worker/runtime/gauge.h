/* When to read a working container's memory. Reading costs the worker's loop, so many containers must share a
 * part of its time. Containers whose memory is changing are read most often, since an old reading of a steady
 * one is still right. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define GAUGE_SECONDS 0.2 /* the shortest time between two readings */

struct gauge {
    double read_at;
    double level; /* in bytes, when it last moved */
    double moved_at;
};

/* How many gauges of each kind are in use. */
struct gauge_crowd {
    size_t moving, steady;
};

void gauge_note(struct gauge *gauge, double bytes, double now);
void gauge_count(const struct gauge *gauge, struct gauge_crowd *crowd, double now);
/* To be asked every GAUGE_SECONDS. */
bool gauge_is_due(const struct gauge *gauge, const struct gauge_crowd *crowd, double now);
