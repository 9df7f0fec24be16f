/* How many blanks of each kind the pool should have, and who may take one. It starts and stops nothing. */
#pragma once

#include "paddock/base/id.h"

#include <jansson.h>
#include <stdbool.h>

#define DEMAND_KINDS 32
#define DEMAND_KINDS_OF_TENANT 8
#define DEMAND_REVIEW_SECONDS 300

/* For one kind. All zeros is a free place. */
struct demand {
    char owner[ID_SIZE]; /* the one tenant that has asked for it; empty once several have */
    json_t *askers;      /* when each tenant last asked, if that was within a second */
    long size;           /* 0 until it is asked for a second time */
    long allowed;        /* the part of that which fits in the pool; see demand_share */
    long spare;          /* the fewest blanks that a scope has left behind since the last review */
    double asked_at, reviewed_at;
};

/* The place for a kind that this tenant is the first to ask for. The caller clears it. */
struct demand *demand_place(struct demand all[DEMAND_KINDS], const char *tenant_id);
void demand_clear(struct demand *demand);
/* A new scope has come while so many blanks are ready. Says whether it gets one; if not, the size grows. */
bool demand_ask(struct demand *demand, const char *tenant_id, long ready, double now);
/* From time to time, gives up half of the blanks that were not needed. */
void demand_review(struct demand *demand, double now);
/* Sets each `allowed`. If the sizes do not all fit, owners get equal parts, and so do one owner's kinds.
 * On a host that is short of something, every kind gives up what it has grown by, and bursts get no room. */
void demand_share(struct demand all[DEMAND_KINDS], bool is_short);
