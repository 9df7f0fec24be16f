/* The OCI configuration of a sandbox. */
#pragma once

#include "worker/runtime/plan.h"

#include <stdbool.h>

/* For a container over the bundle's mounts. `name` names its cgroup. */
json_t *oci_config(const struct plan *plan, const char *name, unsigned first_id, bool gvisor);
