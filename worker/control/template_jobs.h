/* Carries out the orders to make templates. */
#pragma once

#include "paddock/base/error.h"

/* Takes an item of a sync's `make_templates`. One that is under way is left alone. */
MUST_CHECK int template_jobs_obey(const json_t *order, struct error *err);
/* Call it before job_close. */
void template_jobs_close(void);
