/* Fills the host folder that a sandbox sees, read-only, at /skills. This blocks: call it in a job. */
#pragma once

#include "paddock/base/error.h"

/* Both lists are [{name, digest}]. `shown` is what the folder has now, or NULL if that is not known. */
MUST_CHECK int skills_update(const char *scope_id, const json_t *shown, const json_t *wanted,
                             struct error *err);
