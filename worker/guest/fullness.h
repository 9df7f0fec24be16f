/* Whether the sandbox's disks have run out of room. The kernel counts no ENOSPC, so the guest has to look. */
#pragma once

#include <stdbool.h>

bool fullness_any(void);
