/* Assembles a sandbox's mounts, in a mount namespace of the calling job's own. The container inherits them,
 * and they vanish with it: the host never sees one.
 *
 * The stage is not in the state folder because the runtime walks these paths as the sandbox's root. */
#pragma once

#include "paddock/base/error.h"
#include "worker/runtime/plan.h"

#define STAGE "/run/paddock/stage"
#define STAGE_ROOT STAGE "/root"         /* the image under the scope's changes */
#define STAGE_DISK STAGE "/disk"         /* has workspace/ and tmp/ */
#define STAGE_MEMORIES STAGE "/memories" /* has files/ */
#define STAGE_SKILLS STAGE "/skills"
#define STAGE_GUEST STAGE "/guest"
#define STAGE_SOCKET STAGE "/socket"
#define STAGE_OWN STAGE "/own"     /* has mount points for the last two */
#define STAGE_USERS STAGE "/users" /* the user namespace for the sandbox */

#define STAGE_ID_COUNT 65536

/* Mounts what the plan asks for, and gives the first of the host ids that are the sandbox's alone. */
MUST_CHECK int mounts_build(const struct plan *plan, unsigned *first_id, struct devices *devices,
                            struct error *err);
