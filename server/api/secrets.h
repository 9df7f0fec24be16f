/* Storing and removing secrets. A value is sealed here, so the database never has it. */
#pragma once

#include "server/call/call.h"

call_step secrets_put, secrets_delete;

/* Checks a scope's `headers`, which may be NULL, and seals their values in place. */
MUST_CHECK int secrets_seal_headers(const char *tenant_id, json_t *headers, struct error *err);
