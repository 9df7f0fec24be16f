/* The OCI configuration of a sandbox. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* For a container over the stage's mounts. `name` names its cgroup. */
json_t *oci_config(const json_t *plan, const char *name, unsigned first_id, bool gvisor, struct error *err);
