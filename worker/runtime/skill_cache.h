/* The worker's unpacked skills. Each tenant has one copy of a skill, which all its sandboxes share:
 *
 *     STATE_DIR/skills/TENANT.DIGEST/files          the skill
 *     STATE_DIR/skills/TENANT.DIGEST/whole.BOOT_ID  an empty file, made last
 *
 * A sandbox holds a copy by a hard link to that file. So the count of holders outlasts the worker, and falls
 * when the sandbox's folder is removed. Nothing is synced, which is why the name has the host's boot id. */
#pragma once

#include "paddock/base/file.h"

struct skill_request {
    const char *tenant_id, *scope_id, *digest;
    const char *hold; /* the path of the link to make */
};

/* Unpacks the skill unless it is here already, holds it, and gives the path of its files. A failure may be
 * one for skill_tar_is_at_fault. Blocks: call it in a job. */
MUST_CHECK int skill_cache_hold(const struct skill_request *request, char files[PATH_MAX], struct error *err);

void skill_cache_open(void);
/* Call it when holds may have gone. The copies that have none are removed a moment later. */
void skill_cache_tidy(void);
/* Call it after job_close. */
void skill_cache_close(void);
