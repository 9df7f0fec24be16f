/* Readies a sandbox's root for the runtime. An image, or an earlier command, may have left anything in it, so
 * no link is followed, and what stands in the way is moved aside. */
#pragma once

#include "paddock/base/error.h"
#include "worker/runtime/plan.h"

MUST_CHECK int rootfs_prepare(const char *path, const struct plan *plan, unsigned first_id,
                              struct error *err);
