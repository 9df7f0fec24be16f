/* A skill's tar, plain or gzip. Measuring and unpacking take the same steps, except that measuring writes
 * nothing. So what a server has accepted, a worker can unpack. Both block, and may run on any thread. */
#pragma once

#include "paddock/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct skill_tar_facts {
    off_t room;
    char folder[NAME_MAX + 1]; /* the one that wraps the whole skill, or "" */
};

/* Measures the tar of the skill `name`. */
MUST_CHECK int skill_tar_inspect(const void *tar, size_t size, const char *name,
                                 struct skill_tar_facts *facts, struct error *err);
/* `room` is the most that it takes of a disk once unpacked: whole blocks, and a share for each entry. */
MUST_CHECK int skill_tar_measure(const void *tar, size_t size, off_t *room, struct error *err);
/* `folder` must be empty. Nothing is written outside it. */
MUST_CHECK int skill_tar_unpack(const void *tar, size_t size, int folder, struct error *err);
/* Whether a failure of those is the tar's fault, and so would happen on any host. */
bool skill_tar_is_at_fault(const struct error *err);
