/* Assembles a sandbox's mounts, in a mount namespace of the calling job's own. The container inherits them,
 * and they vanish with it: the host never sees one.
 *
 * The runtime's bundle is not in the state folder because the runtime walks these paths as the sandbox's
 * root. */
#pragma once

#include "paddock/base/error.h"
#include "worker/runtime/plan.h"

#define BUNDLE "/run/paddock/stage"
#define BUNDLE_ROOT BUNDLE "/root"         /* the image under the scope's changes */
#define BUNDLE_DISK BUNDLE "/disk"         /* has workspace/ and tmp/ */
#define BUNDLE_MEMORIES BUNDLE "/memories" /* has files/ */
#define BUNDLE_SKILLS BUNDLE "/skills"
#define BUNDLE_GUEST BUNDLE "/guest"
#define BUNDLE_PROCESSORS BUNDLE "/processors" /* lists those that the sandbox is told of */
#define BUNDLE_SOCKET BUNDLE "/socket"
#define BUNDLE_OWN BUNDLE "/own"     /* has mount points for the guest and its socket */
#define BUNDLE_USERS BUNDLE "/users" /* the user namespace for the sandbox */

#define MOUNTS_ID_COUNT 65536

/* Mounts what the plan asks for, and gives the first of the host ids that are the sandbox's alone. */
MUST_CHECK int mounts_build(const struct plan *plan, unsigned *first_id, struct devices *devices,
                            struct error *err);
/* Mounts the plan's memories in its container, which has run nothing but its guest. Gives the number of their
 * device, or -1. The caller ends up in the container's namespace, where every path is the tenant's. */
MUST_CHECK int mounts_add_memories(const struct plan *plan, int pidfd, struct error *err);
