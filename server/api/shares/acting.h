/* A share acts as the key that made it. */
#pragma once

#include "server/call/call.h"

/* Gives the call the key, tenant and owner that paddock.acting_as has put in `found`. */
MUST_CHECK int acting_adopt(struct call *call, const json_t *found, struct error *err);
/* The database's lane for api.share_find, to be freed. A share's id starts as its tenant's does, so a flood
 * of one tenant's URLs, live or not, delays no other's. */
char *acting_lane(const char *share_id);
