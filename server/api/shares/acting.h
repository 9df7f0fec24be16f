/* A share acts as the key that made it. */
#pragma once

#include "server/call/call.h"

/* Gives the call the key, tenant and owner that paddock.acting_as has put in `found`. */
MUST_CHECK int acting_adopt(struct call *call, const json_t *found, struct error *err);
/* The name, to be freed, of the database's lane in which to look a visitor's URL or token up. `id` is a
 * tenant's or a share's, which have the same first digits. So a flood of one tenant's URLs, even expired
 * ones, delays no other tenant. */
char *acting_lane(const char *id);
