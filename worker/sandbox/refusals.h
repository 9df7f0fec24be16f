/* What the proxy has refused one command or is holding, on its way to the command's record. */
#pragma once

#include "worker/network/notice.h"

#include <jansson.h>

/* A zeroed one is empty. */
struct refusals {
    json_t *list; /* NULL until there is one */
    int reports;
};

/* The first few changes are reported at once. The command's exit must carry `list`, which has them all. */
void refusals_note(struct refusals *refusals, const struct egress_notice *notice);
void refusals_clear(struct refusals *refusals);
