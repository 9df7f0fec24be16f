/* Where a worker is, as the database gives it; see paddock.worker_addresses. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* The strings are borrowed from what was parsed. */
struct worker_address {
    const char *key_id; /* changes with its key */
    const char *url;    /* NULL if the worker was revoked, or has not used its new key */
    bool up;            /* it synced lately, so if it does not answer it is worth waiting for */
};

MUST_CHECK int worker_address_parse(const json_t *value, struct worker_address *address, struct error *err);
