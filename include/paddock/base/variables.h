/* A scope's environment variables, which the database holds only sealed. Each value is "HASH.SEALED": the
 * keyed hash lets it tell whether a value that is given again is the same. */
#pragma once

#include "paddock/base/error.h"

/* Both work in place, on an object that may be NULL. */
void variables_seal(const char *tenant_id, json_t *env);
MUST_CHECK int variables_open(const char *tenant_id, json_t *env, struct error *err);
