/* Fills the host folder that a sandbox sees, read-only, at /skills. This blocks: call it in a job. */
#pragma once

#include "worker/runtime/skill_list.h"

/* `shown` is what the folder has now, which may be unknown. */
MUST_CHECK int skills_update(const char *scope_id, const struct skill_list *shown,
                             const struct skill_list *wanted, struct error *err);
