/* Delivers the feeds' events to webhooks. Any server claims those that are due, and a courier then takes one
 * webhook's events to it, one at a time, until none is left or one fails. See server/sql/webhooks.sql. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

struct courier_settings {
    json_t *pins, *blocks, *nameservers; /* as typed; each may be NULL */
    const char *resolv_conf, *ca_file;
    long give_up_seconds; /* a webhook that has failed for this long is disabled */
};

MUST_CHECK int courier_open(const struct courier_settings *settings, struct error *err);
/* Begins no more attempts. With `now` it also abandons those under way, so that another server can go on. */
void courier_stop(bool now);
bool courier_is_busy(void);
/* After courier_stop(true) and database_close. */
void courier_close(void);
