/* A tenant's secret, sealed for the database. It opens only for its tenant, subject and name. */
#pragma once

#include "paddock/base/error.h"

#include <jansson.h>

struct stored_secret {
    const char *tenant_id;
    const char *subject; /* empty for the whole tenant's */
    const char *name;
};

/* Both results are to be freed. */
char *stored_secret_seal(const struct stored_secret *secret, const char *value);
char *stored_secret_open(const struct stored_secret *secret, const char *sealed, struct error *err);

/* For one of a scope's `headers`: replaces its "value" with "sealed", and with a keyed hash as "digest". */
void stored_secret_seal_header(const char *tenant_id, json_t *header);
/* The value of such a header, to be freed. */
char *stored_secret_open_header(const char *tenant_id, const json_t *header, struct error *err);
